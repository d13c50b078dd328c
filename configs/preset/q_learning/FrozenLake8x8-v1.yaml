# @package _global_
total_steps: 1e7
algo:
  gamma: 0.995
  lr: 0.05
