# @package _global_
# Based on Schulman et al. (2017), with linear learning rate decay.
env:
  num_envs: 1
algo:
  lr_schedule: linear
  rollout_steps: 2048
