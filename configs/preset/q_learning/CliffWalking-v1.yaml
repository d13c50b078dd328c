# @package _global_
total_steps: 1e5
algo:
  lr: 0.5
