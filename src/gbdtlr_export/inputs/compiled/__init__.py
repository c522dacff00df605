"""The compiled half of the `Encoder`. Start at `request_steps`.

It follows the Python rules of the package above for usual types, and asks `fallbacks` about others.
"""
