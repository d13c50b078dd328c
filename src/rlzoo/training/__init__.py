"""The training loop, with its callbacks, evaluation, saved state and run directory."""
