"""Detects changes to the Python values that compiled code treats as constants."""
