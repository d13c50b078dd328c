# @package _global_
algo:
  max_kl: 0.02
  gamma: 0.995
  gae_lambda: 0.95
  rollout_steps: 256
  initial_std: 0.6
