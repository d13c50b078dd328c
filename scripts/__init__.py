"""Development scripts. Run each from the repository root: `python -m scripts.benchmarks.run`."""
