# @package _global_
# Based on OpenAI Baselines.
total_steps: 1e7
env:
  episodic_life: true
algo:
  max_kl: 0.001
  cg_steps: 10
  cg_damping: 0.001
  gamma: 0.98
  gae_lambda: 1.0
  rollout_steps: 64
  lr: 1e-4
  epochs: 3
  normalize_reward: false
