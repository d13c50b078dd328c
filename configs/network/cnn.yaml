_target_: cnn
