_target_: mlp
