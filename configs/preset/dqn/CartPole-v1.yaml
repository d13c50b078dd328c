# @package _global_
total_steps: 5e4
algo:
  lr: 2e-3
  train_every: 64
  gradient_steps: 16
  n_step: 10
  target_update_every: 1000
  epsilon_end: 0.04
  epsilon_fraction: 0.16
  normalize_obs: true
network:
  hidden: [64, 64]
  layer_norm: true
