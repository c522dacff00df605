"""Whether new rows are like those that a model learned from."""
