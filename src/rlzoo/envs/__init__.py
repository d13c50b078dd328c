"""Gymnasium envs and their tensor implementations, behind the `BatchEnv` protocol."""
