# @package _global_
algo:
  _target_: n_step_td
  n_step: 1 # rewards summed before bootstrapping; 1 is TD(0)
  gamma: 0.99
  lr: 0.1
  lr_schedule: linear # or constant or cosine
  initial_value: 0.0
  target: uniform # the policy to evaluate; or a run directory, or an .npy file
total_steps: 5e5
