# @package _global_
total_steps: 1e5
env:
  num_envs: 8
algo:
  rollout_steps: 128
  batch_size: 128
  lr: 2e-3
  lr_schedule: linear
  gamma: 0.95
  normalize_obs: false
network:
  activation: silu
