# @package _global_
env:
  num_envs: 4
algo:
  lr: 1.5e-3
  gamma: 0.995
  buffer_size: 30000
  train_every: 32
  gradient_steps: 16
  n_step: 4
  target_update_every: 64
network:
  activation: silu
  layer_norm: true
