# @package _global_
# A position pays within a few bars, and a price history is soon learned by heart.
total_steps: 2e4
env:
  kwargs:
    continuous: true
network:
  hidden: [32]
algo:
  gamma: 0.5
  temperature: 0.001 # rewards are small
