# @package _global_
# Tuned, starting from rl-baselines3-zoo's values.
env:
  num_envs: 32
algo:
  lr: 3e-3
  lr_schedule: linear
  gae_lambda: 0.98
  rollout_steps: 32
  epochs: 4
  batch_size: 256
  entropy_coef: 0.02
