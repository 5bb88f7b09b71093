"""The stages of training in order, and what a run keeps of them."""
