# @package _global_
# A short run in one process, with eager PyTorch and the Gymnasium env, so that breakpoints work.
total_steps: 5000
compile: false
device: cpu
env:
  native: false
  workers: 1
eval:
  every: 0
  episodes: 2
