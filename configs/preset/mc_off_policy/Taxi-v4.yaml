# @package _global_
total_steps: 1e7
algo:
  epsilon: 0.1
