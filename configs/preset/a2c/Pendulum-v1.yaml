# @package _global_
# The best trial of scripts/results/search_spaces/a2c_Pendulum-v1.yaml.
env:
  num_envs: 32
algo:
  lr: 2.07e-3
  gamma: 0.98
  gae_lambda: 0.8
  entropy_coef: 0.03
  return_size: 3.0
network:
  layer_norm: true
