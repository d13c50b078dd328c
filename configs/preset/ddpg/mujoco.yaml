# @package _global_
# Based on rl-baselines3-zoo.
total_steps: 1e6
algo:
  learning_starts: 10000
  tau: 0.005
