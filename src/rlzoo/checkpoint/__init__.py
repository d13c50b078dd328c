"""The checkpoint file format, state capture, and migrations from earlier formats."""
