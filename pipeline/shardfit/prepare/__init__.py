"""From partitions in file order to cleaned rows, scattered among folds and blocks."""
