"""Judging a finished run on new rows: its score, and its errors by segment."""
