# @package _global_
total_steps: 1e5
algo:
  max_kl: 0.02
  kl_schedule: linear
  gae_lambda: 0.9
