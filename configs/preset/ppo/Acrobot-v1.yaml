# @package _global_
# Tuned, starting from rl-baselines3-zoo's values.
env:
  num_envs: 32
algo:
  lr: 2e-3
  lr_schedule: linear
  gae_lambda: 0.94
  rollout_steps: 128
  epochs: 8
  batch_size: 512
  entropy_coef: 0.02
