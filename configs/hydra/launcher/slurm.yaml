# One Slurm job for each run. Any key of submitit_slurm may be set: hydra.launcher.partition=gpu
defaults:
  - submitit_slurm
cpus_per_task: 2
mem_gb: 8
timeout_min: 240
max_num_timeout: 20 # a job that times out saves a checkpoint and is requeued
