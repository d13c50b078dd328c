"""From a config to a finished run: starting, resuming, sweeps and tuning."""
