"""Judging a finished run on new rows: its score, its errors by segment, and its inputs."""
