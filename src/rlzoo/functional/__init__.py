"""Pure functions over tensors of fixed shape, shared by the algorithms."""
