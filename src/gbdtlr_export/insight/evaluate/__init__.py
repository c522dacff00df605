"""How good a model is on labelled rows: its measures, slices, curves and plots."""
