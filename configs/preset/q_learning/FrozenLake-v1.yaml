# @package _global_
total_steps: 5e6
algo:
  lr: 0.05
  epsilon_start: 0.1
