"""The Python API. Importing it is quick: the pipeline loads when a function is called."""
