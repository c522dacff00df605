"""How two models differ, and whether one can replace the other."""
