# @package _global_
total_steps: 2e5
algo:
  gamma: 1.0
