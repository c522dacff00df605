"""LightGBM: boosters, their scikit-learn wrappers, and text files."""
