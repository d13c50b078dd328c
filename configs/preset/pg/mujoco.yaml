# @package _global_
# Based on Tianshou's REINFORCE.
total_steps: 1e7
algo:
  lr: 1e-3
