# @package _global_
env:
  num_envs: 8
algo:
  lr: 3e-3
  buffer_size: 30000
  train_every: 32
  gradient_steps: 16
  target_update_every: 250
  epsilon_end: 0.15
network:
  activation: silu
