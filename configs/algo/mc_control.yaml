# @package _global_
algo:
  _target_: mc_control
  visits: first # or every
  gamma: 0.99
  lr: null # null averages the returns
  lr_schedule: linear # or constant or cosine
  initial_value: 0.0
  epsilon_start: 0.3
  epsilon_end: 0.1
  epsilon_fraction: 0.9 # the fraction of total_steps over which epsilon decays
total_steps: 5e5
