"""Searching for models' settings, on rows other than those that the result is scored on."""
