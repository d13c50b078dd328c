"""Experiments that produce the scores and figures in docs/."""
