"""Models: each is fitted on blocks, stored as arrays, and predicts a block."""
