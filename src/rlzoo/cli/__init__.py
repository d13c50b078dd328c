"""The `rlzoo` command: argument parsing, Hydra's command line, and terminal output."""
