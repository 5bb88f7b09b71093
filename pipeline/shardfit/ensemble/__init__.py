"""Blending the models, and predicting with the whole of a trained pipeline."""
