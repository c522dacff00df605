"""What a score is made of: leaves as conditions, their effects, and feature importance."""
