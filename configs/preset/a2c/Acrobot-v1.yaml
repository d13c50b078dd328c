# @package _global_
total_steps: 5e5
env:
  num_envs: 16
