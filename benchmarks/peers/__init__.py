"""What people use instead of shardfit, each on its own libraries and on every core.

A peer is a module with `predict(train: Path, valid: Path)`, which returns log1p of each price.
"""
