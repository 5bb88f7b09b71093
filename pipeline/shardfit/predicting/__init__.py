"""Applying a trained pipeline to a table of any size, and watching its inputs."""
