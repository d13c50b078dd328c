"""One file for each deep method, and the base classes that they share."""
