wandb:
  _target_: wandb
  project: rlzoo
  entity: null
  mode: null # online or offline; null follows WANDB_MODE
