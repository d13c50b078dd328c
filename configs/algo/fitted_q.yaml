# @package _global_
algo:
  _target_: fitted_q
  regressor: kernel_ridge # or svm
  gamma: 0.99
  rollout_steps: 3000 # env steps between fits
  samples: 1500 # buffer size; farthest point sampling selects the transitions
  iterations: 100 # regressions in each fit
  width: 2.5 # of the Gaussian kernel, in standard deviations of each input
  ridge: 0.003 # regularization; higher is smoother
  epsilon_start: 0.5
  epsilon_end: 0.3
  epsilon_fraction: 0.5 # the fraction of total_steps over which epsilon decays
total_steps: 6e4
