# @package _global_
# A low gamma suffices, because a position's return is realized within a few bars.
# Training is short, because the policy quickly overfits one price history.
total_steps: 1e5
algo:
  gamma: 0.9
  lr_schedule: linear
