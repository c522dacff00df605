"""What only a table file needs: finding its header, and giving its text types.

The result is Arrow columns, which follow the same rules as a table from Python.
"""
