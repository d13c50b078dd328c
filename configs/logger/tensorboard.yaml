tensorboard:
  _target_: tensorboard
