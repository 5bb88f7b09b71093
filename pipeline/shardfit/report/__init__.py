"""A run's report, and what HTML pages are made of."""
