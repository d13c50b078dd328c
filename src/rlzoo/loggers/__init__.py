"""Metric outputs: the console, metrics.csv, TensorBoard and Weights & Biases."""
