# @package _global_
# Tuned, starting from rl-baselines3-zoo's values.
total_steps: 5e5
env:
  num_envs: 16
algo:
  lr: 1e-3
  lr_schedule: linear
  gamma: 0.999
  gae_lambda: 0.98
  rollout_steps: 128
  batch_size: 256
  entropy_coef: 0.01
