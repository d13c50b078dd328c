# @package _global_
algo:
  _target_: linear_sarsa
  trace_decay: 0.9 # lambda
  features: tiles # or fourier or rbf
  resolution: 8 # grid intervals along each input, or the Fourier order
  tilings: 16
  bounds: null # [low, high] of each input; null uses the bounds of the observation space
  gamma: 0.99
  lr: 0.5
  lr_schedule: linear # or constant or cosine
  epsilon_start: 0.1
  epsilon_end: 0.0
  epsilon_fraction: 0.5 # the fraction of total_steps over which epsilon decays
total_steps: 2e5
