"""The training rows: reading them, resolving repeats, and dividing them into folds."""
