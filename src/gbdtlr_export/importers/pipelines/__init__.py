"""A scikit-learn `Pipeline`, with its preprocessing folded into the last step's model.

Every supported step makes each output column from one input column. `steps` follows the columns
through them as `traces`, and `folding` restates the splits, tables and terms on the raw columns.
"""
