# @package _global_
algo:
  _target_: ppo
  lr: 3e-4
  lr_schedule: constant # or linear or cosine decay to zero
  gamma: 0.99
  gae_lambda: 0.95
  rollout_steps: 256 # per env
  epochs: 10 # per rollout
  batch_size: 64
  clip_range: 0.2
  clip_schedule: constant
  entropy_coef: 0.0
  value_coef: 0.5
  max_grad_norm: 0.5 # null disables gradient clipping
  target_kl: null # stop training on a rollout after an epoch whose mean KL exceeds this
  initial_std: 1.0 # of continuous actions; 1 is half of a bounded action range
  normalize_advantage: true # within each minibatch
  normalize_obs: true
  normalize_reward: true
env:
  num_envs: 4
