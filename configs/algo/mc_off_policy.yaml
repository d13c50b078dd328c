# @package _global_
algo:
  _target_: mc_off_policy
  sampling: weighted # or ordinary
  target: greedy # or a policy to evaluate: uniform, a run directory or an .npy file
  epsilon: 0.3 # the probability of a random action in the behavior policy
  gamma: 0.99
  initial_value: 0.0
total_steps: 5e5
