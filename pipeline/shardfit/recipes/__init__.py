"""Recipes: their keys, their files, and what running one takes."""
