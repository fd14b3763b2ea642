"""Speed and memory beside a peer, in one run. Each module runs as `python -m benchmarks.NAME`."""
