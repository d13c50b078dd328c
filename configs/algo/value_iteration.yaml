# @package _global_
algo:
  _target_: value_iteration
  gamma: 0.99
  tolerance: 1e-10 # stop once no value changes by more than this in a sweep
  in_place: true # false backs up every state from the values of the previous sweep
total_steps: 1e5 # the maximum number of sweeps
eval:
  every: 0
  episodes: 100
log:
  every: 10
