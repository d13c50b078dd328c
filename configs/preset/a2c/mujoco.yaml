# @package _global_
# Based on rl-baselines3-zoo, with Adam instead of RMSProp.
env:
  num_envs: 1
algo:
  lr: 7e-4
  lr_schedule: constant
  rollout_steps: 5
  entropy_coef: 0.0
  return_size: 1.0
