# @package _global_
env:
  num_envs: 8
algo:
  lr: 4e-4
  rollout_steps: 256
  batch_size: 128
