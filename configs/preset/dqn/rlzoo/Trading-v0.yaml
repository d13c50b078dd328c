# @package _global_
# A low gamma suffices, because a position's return is realized within a few bars.
# Training is short, because the policy quickly overfits one price history.
total_steps: 5e4
algo:
  gamma: 0.5
  train_every: 4
network:
  hidden: [32]
