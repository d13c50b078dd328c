# @package _global_
total_steps: 2e5
env:
  num_envs: 8
