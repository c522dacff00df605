"""The logistic regression: its columns, the ridge solver, and stacking."""
