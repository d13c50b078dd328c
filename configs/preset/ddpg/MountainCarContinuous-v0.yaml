# @package _global_
# Only large, temporally correlated noise reaches the goal before the policy learns to minimize
# the action penalty.
total_steps: 5e4
env:
  num_envs: 4
algo:
  lr_schedule: linear
  batch_size: 128
  learning_starts: 1000
  train_every: 32
  gradient_steps: 8
  n_step: 5
  normalize_obs: true
  noise: ou
  noise_std: 0.8
network:
  hidden: [64, 64]
