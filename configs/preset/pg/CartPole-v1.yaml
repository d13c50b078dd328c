# @package _global_
total_steps: 3e5
