# @package _global_
# gamma is high enough to avoid the holes, and low enough to finish within the time limit.
algo:
  gamma: 0.995
