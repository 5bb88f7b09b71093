"""Every feature on a small and a large table, beside the usual pandas and scikit-learn way."""
