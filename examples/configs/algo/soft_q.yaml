# @package _global_
algo:
  _target_: soft_q.SoftQ
  temperature: 0.03
  epsilon: 0.1
  # The hyperparameters of every off-policy method.
  lr: 1e-3
  lr_schedule: linear
  gamma: 0.99
  batch_size: 64
  buffer_size: 100000
  learning_starts: 1000
  train_every: 4
  gradient_steps: 1
  n_step: 3
  tau: 0.01
  prioritized: false
  priority_alpha: 0.6
  priority_beta: 0.4
  max_grad_norm: 10.0
  normalize_obs: false
total_steps: 1e5
