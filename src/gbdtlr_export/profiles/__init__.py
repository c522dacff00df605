"""A model's profile: how its columns and its score were spread on the rows that it learned from.

`training` and `convert` make one, `refit` renews part of it, and `drift` holds new rows against it.
"""
