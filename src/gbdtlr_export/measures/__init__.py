"""How good scores are, and how near two back ends must be. NumPy only."""
