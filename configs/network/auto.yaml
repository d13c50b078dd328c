# A CNN for image observations, and an MLP otherwise.
_target_: auto
