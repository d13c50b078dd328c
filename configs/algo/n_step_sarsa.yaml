# @package _global_
algo:
  _target_: n_step_sarsa
  n_step: 2 # rewards summed before bootstrapping
  gamma: 0.99
  lr: 0.1
  lr_schedule: linear # or constant or cosine
  initial_value: 1.0 # optimistic initialization, for exploration
  epsilon_start: 0.3
  epsilon_end: 0.0
  epsilon_fraction: 0.9 # the fraction of total_steps over which epsilon decays
total_steps: 2e6
