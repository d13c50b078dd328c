# @package _global_
defaults:
  - ddpg
  - _self_
algo:
  critics: 2
  policy_delay: 2
  target_noise: 0.2
