"""One module for each command, with a function of the same name.

Every one is imported for `--help`, so each imports the pipeline only when it runs.
"""
