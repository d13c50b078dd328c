"""Envs with finite state and action spaces, and their transition models."""
