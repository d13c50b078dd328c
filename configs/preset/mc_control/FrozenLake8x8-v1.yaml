# @package _global_
total_steps: 2e7
algo:
  gamma: 0.995
  lr: 0.005
  initial_value: 1.0
  epsilon_end: 0.01
