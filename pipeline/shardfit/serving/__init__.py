"""A finished run, as users hold it."""
