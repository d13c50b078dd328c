"""Dynamic programming, Monte Carlo, temporal-difference, linear and kernel methods.

They use NumPy and numba, and never import torch.
"""
