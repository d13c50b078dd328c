# @package _global_
total_steps: 2e5
algo:
  gamma: 1.0
  lr: 0.05
  initial_value: 0.0
  epsilon_start: 0.5
