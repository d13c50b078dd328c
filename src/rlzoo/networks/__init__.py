"""Agents, the networks that they consist of, and their optimizer."""
