"""What a score is made of: leaves as feature crosses, their effects, and feature importance."""
