# @package _global_
total_steps: 5e5
algo:
  lr: 0.3
  epsilon_start: 1.0
