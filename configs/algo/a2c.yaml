# @package _global_
algo:
  _target_: a2c
  lr: 2e-3
  lr_schedule: linear # or constant or cosine
  gamma: 0.99
  gae_lambda: 1.0 # 1 gives n-step returns, with n up to rollout_steps
  rollout_steps: 8 # per env
  entropy_coef: 0.01
  value_coef: 0.5
  max_grad_norm: 0.5 # null disables gradient clipping
  initial_std: 1.0 # of continuous actions; 1 is half of a bounded action range
  normalize_advantage: false
  normalize_obs: true
  normalize_reward: true
  return_size: 8.0 # the root mean square to which normalize_reward scales returns
env:
  num_envs: 2
