"""Rows that belong together: side tables, joins, and groups that share a key."""
