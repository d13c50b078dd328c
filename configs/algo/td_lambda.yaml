# @package _global_
algo:
  _target_: td_lambda
  view: backward # or forward, which uses the lambda-return
  trace_decay: 0.8 # lambda
  traces: accumulating # or replacing
  offline: false # true defers the updates to the end of each episode
  gamma: 0.99
  lr: 0.02
  lr_schedule: linear # or constant or cosine
  initial_value: 0.0
  target: uniform # the policy to evaluate; or a run directory, or an .npy file
total_steps: 5e5
