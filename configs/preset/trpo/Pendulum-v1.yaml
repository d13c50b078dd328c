# @package _global_
# The best trial of scripts/results/search_spaces/trpo_Pendulum-v1.yaml.
total_steps: 1e5
algo:
  max_kl: 0.00745
  cg_damping: 0.404
  gamma: 0.95
  gae_lambda: 0.8
  lr: 1.68e-3
  initial_std: 0.7
network:
  activation: relu
