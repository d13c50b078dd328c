# @package _global_
# With the lower gamma and n_step of DQN's preset, the cart drifts off the track on some seeds.
defaults:
  - /preset/dqn/CartPole-v1
  - _self_
algo:
  gamma: 0.999
  n_step: 30
  target_update_every: 500
