"""Time shardfit and its peers as whole processes: `python -m benchmarks --help`."""
