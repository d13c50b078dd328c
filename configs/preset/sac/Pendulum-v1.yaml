# @package _global_
total_steps: 1.5e4
algo:
  lr: 2e-3
  lr_schedule: linear
  gamma: 0.98
  batch_size: 128
  train_every: 16
  gradient_steps: 16
network:
  hidden: [64, 64]
