# @package _global_
total_steps: 2e5
algo:
  max_kl: 0.02
  kl_schedule: cosine
  cg_damping: 0.01
  gamma: 0.995
  gae_lambda: 0.8
  rollout_steps: 256
  lr: 2e-3
  lr_schedule: linear
  epochs: 20
  normalize_obs: false
network:
  activation: relu
