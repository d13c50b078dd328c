_target_: mlp
hidden: []
