"""XGBoost: boosters, their scikit-learn wrappers, and JSON and UBJSON files."""
