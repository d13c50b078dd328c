# @package _global_
# With an lr, the returns of early policies decay; the average (lr=null) would keep them.
total_steps: 1e7
algo:
  lr: 0.05
  epsilon_start: 0.5
  epsilon_end: 0.02
