# @package _global_
total_steps: 2e5
algo:
  lr: 4e-3
  gamma: 0.997
  gae_lambda: 0.98
  rollout_steps: 128
  entropy_coef: 0.06
  return_size: 3.0
  normalize_obs: false
network:
  activation: relu
  layer_norm: true
