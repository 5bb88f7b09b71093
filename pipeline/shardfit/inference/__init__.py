"""Working out a recipe from a sample of a table."""
