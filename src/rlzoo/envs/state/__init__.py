"""Saves and restores Gymnasium instances for a resume. docs/resuming.md lists the methods."""
