"""The compiled scorers. They take the model as data, so a new model needs no compiling."""
