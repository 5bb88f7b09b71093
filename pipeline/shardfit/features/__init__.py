"""From cleaned rows to blocks of sparse matrices, one matrix per feature view."""
