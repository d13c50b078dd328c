# @package _global_
# Exploration comes only from the optimistic initial_value. With epsilon above 0, SARSA learns a
# longer path away from the cliff.
total_steps: 5e5
algo:
  epsilon_start: 0.0
