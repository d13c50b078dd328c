# @package _global_
algo:
  _target_: pg
  lr: 3e-3
  lr_schedule: linear # or constant or cosine
  gamma: 0.99
  rollout_steps: 256 # each env completes every episode that it starts within this many steps
  max_episode_length: 20000 # if the env has no time limit, a longer episode is an error
  baseline: value # or mean or none
  epochs: 2 # per batch, for fitting the value baseline
  batch_size: 256 # the minibatch size for fitting the value baseline
  entropy_coef: 0.0
  max_grad_norm: null
  initial_std: 1.0 # of continuous actions; 1 is half of a bounded action range
  normalize_obs: true
env:
  num_envs: 4
