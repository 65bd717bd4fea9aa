"""Speed and memory figures, each measured beside its peer. Run a file as `python -m benchmarks.NAME`."""
