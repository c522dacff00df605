"""Path-dependent SHAP values by input column. `walking.py` explains the method."""
