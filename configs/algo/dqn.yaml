# @package _global_
# Counts are in transitions, regardless of env.num_envs.
algo:
  _target_: dqn
  lr: 7e-4
  lr_schedule: linear # or constant or cosine
  gamma: 0.99
  batch_size: 128
  buffer_size: 100000
  learning_starts: 1000 # transitions with random actions before the first update
  train_every: 2
  gradient_steps: 1 # per train_every transitions
  n_step: 1 # rewards summed before bootstrapping
  double: false
  dueling: false
  prioritized: false
  priority_alpha: 0.6 # 0 samples uniformly
  priority_beta: 0.4 # the initial importance sampling exponent; increases linearly to 1
  target_update_every: 200
  tau: 1.0 # the Polyak coefficient of the target network; 1 is a hard update
  epsilon_start: 1.0
  epsilon_end: 0.05
  epsilon_fraction: 0.1 # the fraction of total_steps over which epsilon decays
  max_grad_norm: 10.0 # null disables gradient clipping
  normalize_obs: false
network:
  hidden: [128, 128]
  activation: relu
total_steps: 1e5
