"""The page that shows a table's columns against its target."""
