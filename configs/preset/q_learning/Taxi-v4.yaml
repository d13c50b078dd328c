# @package _global_
total_steps: 1e6
algo:
  lr: 0.2
  epsilon_start: 0.6
