# @package _global_
algo:
  max_kl: 0.05
  gamma: 0.98
  gae_lambda: 0.9
  rollout_steps: 256
  initial_std: 0.7
network:
  activation: silu
  layer_norm: true
