# @package _global_
total_steps: 1e5
env:
  num_envs: 16
algo:
  rollout_steps: 64
  batch_size: 512
  lr: 2e-3
  lr_schedule: linear
  clip_schedule: linear
  normalize_obs: false
  normalize_advantage: false
