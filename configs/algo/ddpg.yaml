# @package _global_
# Counts are in transitions, regardless of env.num_envs.
algo:
  _target_: ddpg
  lr: 1e-3
  lr_schedule: constant # or linear or cosine decay to zero
  gamma: 0.99
  batch_size: 256
  buffer_size: 1000000
  learning_starts: 100 # transitions with random actions before the first update
  train_every: 1
  gradient_steps: 1 # per train_every transitions
  n_step: 1 # rewards summed before bootstrapping
  tau: 0.02 # the Polyak coefficient of the target networks
  prioritized: false
  priority_alpha: 0.6 # 0 samples uniformly
  priority_beta: 0.4 # the initial importance sampling exponent; increases linearly to 1
  max_grad_norm: null
  normalize_obs: false
  noise: gaussian # or ou, for Ornstein-Uhlenbeck
  noise_std: 0.1 # 1 is half of the action range
  ou_theta: 0.15 # the mean reversion rate of ou noise, per step
  critics: 1 # the TD target uses their minimum
  policy_delay: 1 # critic steps per update of the actor and the target networks
  target_noise: 0.0
  target_noise_clip: 0.5
network:
  hidden: [256, 256]
  activation: relu
total_steps: 1e5
