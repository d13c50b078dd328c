# @package _global_
# Based on rl-baselines3-zoo.
total_steps: 1e7
env:
  episodic_life: true
algo:
  lr: 1e-4
  lr_schedule: constant
  batch_size: 32
  learning_starts: 100000
  train_every: 4
  target_update_every: 1000
  epsilon_end: 0.01
