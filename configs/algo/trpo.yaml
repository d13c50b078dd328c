# @package _global_
algo:
  _target_: trpo
  max_kl: 0.01 # the bound on the mean KL(old || new) of a policy step
  kl_schedule: constant # or linear or cosine decay to zero
  cg_steps: 15
  cg_damping: 0.1
  max_backtracks: 10
  backtrack_ratio: 0.8
  gamma: 0.99
  gae_lambda: 0.95
  rollout_steps: 128 # per env
  lr: 1e-3 # for the critic
  lr_schedule: constant # or linear or cosine decay to zero
  epochs: 10 # per rollout, for the critic
  batch_size: 128 # for the critic
  initial_std: 1.0 # of continuous actions; 1 is half of a bounded action range
  normalize_advantage: true
  normalize_obs: true
  normalize_reward: true
env:
  num_envs: 8
