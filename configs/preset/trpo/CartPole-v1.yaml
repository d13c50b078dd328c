# @package _global_
total_steps: 1e5
algo:
  gamma: 0.98
  rollout_steps: 256
  cg_steps: 10
  epochs: 5
  batch_size: 256
  normalize_obs: false
