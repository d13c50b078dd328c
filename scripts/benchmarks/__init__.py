"""Speed and memory measurements, reported in docs/performance.md."""
