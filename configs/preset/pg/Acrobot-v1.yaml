# @package _global_
# With entropy_coef=0, some seeds converge to a policy that never reaches the goal.
total_steps: 2e6
env:
  num_envs: 16
algo:
  lr: 1e-2
  entropy_coef: 0.2
