# @package _global_
total_steps: 1e5
env:
  num_envs: 4
algo:
  rollout_steps: 256
network:
  layer_norm: true
