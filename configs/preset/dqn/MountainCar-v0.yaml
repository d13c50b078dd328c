# @package _global_
total_steps: 1.2e5
env:
  num_envs: 4
algo:
  lr: 2e-3
  train_every: 64
  gradient_steps: 16
  n_step: 5
  target_update_every: 500
  normalize_obs: true
network:
  hidden: [64, 64]
  layer_norm: true
