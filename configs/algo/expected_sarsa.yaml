# @package _global_
defaults:
  - q_learning
  - _self_
algo:
  rule: expected_sarsa
