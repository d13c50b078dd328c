# @package _global_
# Based on OpenAI Baselines.
algo:
  cg_steps: 10
  gae_lambda: 0.98
  epochs: 5
