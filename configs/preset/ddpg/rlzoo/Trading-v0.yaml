# @package _global_
# A low gamma suffices, because a position's return is realized within a few bars.
# Training is short, because the policy quickly overfits one price history.
total_steps: 2e4
env:
  kwargs:
    continuous: true
network:
  hidden: [32]
algo:
  gamma: 0.5
