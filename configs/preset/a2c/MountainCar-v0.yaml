# @package _global_
env:
  num_envs: 16
algo:
  lr: 7e-3
  rollout_steps: 64
  entropy_coef: 0.015
  return_size: 3.0
network:
  layer_norm: true
