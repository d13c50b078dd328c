# @package _global_
# Counts are in transitions, regardless of env.num_envs.
algo:
  _target_: sac
  lr: 1e-3
  lr_schedule: constant # or linear or cosine decay to zero
  gamma: 0.99
  batch_size: 256
  buffer_size: 1000000
  learning_starts: 100 # transitions with random actions before the first update
  train_every: 1
  gradient_steps: 1 # per train_every transitions
  n_step: 1 # rewards summed before bootstrapping
  tau: 0.01 # the Polyak coefficient of the target networks
  prioritized: false
  priority_alpha: 0.6 # 0 samples uniformly
  priority_beta: 0.4 # the initial importance sampling exponent; increases linearly to 1
  max_grad_norm: null
  normalize_obs: false
  critics: 2 # the TD target uses their minimum
  temperature: 1.0 # the initial entropy coefficient
  tune_temperature: true
  target_entropy: auto # minus the number of action dimensions
network:
  hidden: [256, 256]
  activation: relu
total_steps: 1e5
