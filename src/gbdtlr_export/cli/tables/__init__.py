"""Tables in files: reading them for a model, and writing scores."""
