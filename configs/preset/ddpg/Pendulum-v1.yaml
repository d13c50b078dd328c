# @package _global_
total_steps: 2e4
algo:
  lr: 3e-3
  lr_schedule: linear
  batch_size: 128
  learning_starts: 5000
  train_every: 16
  gradient_steps: 16
  noise_std: 0.3
network:
  hidden: [64, 64]
  activation: silu
