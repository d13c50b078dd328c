# @package _global_
env:
  num_envs: 8
algo:
  lr: 1e-3
  gamma: 0.98
  gae_lambda: 0.9
  rollout_steps: 256
  batch_size: 256
  initial_std: 0.6
network:
  hidden: [128, 128]
  activation: silu
  layer_norm: true
