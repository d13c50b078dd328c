# @package _global_
# Based on rl-baselines3-zoo, with Adam instead of RMSProp.
total_steps: 1e7
env:
  episodic_life: true
  num_envs: 16
algo:
  lr: 7e-4
  lr_schedule: constant
  rollout_steps: 5
  value_coef: 0.25
  normalize_reward: false
