# @package _global_
algo:
  _target_: policy_iteration
  gamma: 0.99
  tolerance: 1e-10 # stop once no value changes by more than this in a sweep
  in_place: true # false backs up every state from the values of the previous sweep
  evaluation: exact # a sparse linear solve; or iterative
  evaluation_sweeps: 100 # the maximum in each iterative evaluation
total_steps: 1e5 # the maximum number of policy improvements
eval:
  every: 0
  episodes: 100
log:
  every: 1
