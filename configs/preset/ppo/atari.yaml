# @package _global_
# Based on rl-baselines3-zoo.
total_steps: 1e7
env:
  episodic_life: true
  num_envs: 8
algo:
  lr: 2.5e-4
  lr_schedule: linear
  rollout_steps: 128
  epochs: 4
  batch_size: 256
  clip_range: 0.1
  clip_schedule: linear
  entropy_coef: 0.01
  normalize_reward: false
