# @package _global_
algo:
  _target_: mc_prediction
  visits: first # or every
  gamma: 0.99
  lr: null # null averages the returns
  lr_schedule: linear # or constant or cosine
  initial_value: 0.0
  offline: false # true defers the updates to the end of each episode
  target: uniform # the policy to evaluate; or a run directory, or an .npy file
total_steps: 5e5
