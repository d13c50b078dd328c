"""The NumPy policies of the classical methods: tabular, linear and kernel."""
