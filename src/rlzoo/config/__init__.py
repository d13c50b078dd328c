"""The config schema, its validation and composition, and the names of built-in classes."""
