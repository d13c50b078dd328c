# Connects to the Ray cluster on this host, or to the one at RAY_ADDRESS.
defaults:
  - ray
ray:
  init:
    address: auto
    object_store_memory: null # Ray accepts a value only when it starts a new cluster
  remote:
    num_cpus: 1
    max_retries: 20 # a job whose node dies resumes on another
