"""Intervals that cover every number, as a pipeline's bins do, are ranges and not ids."""

import numpy as np
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer
from sklearn.tree import DecisionTreeClassifier

import gbdtlr_export as gx


def test_a_bin_is_written_as_a_range():
    X = np.arange(31.0)[:, None]
    bins = KBinsDiscretizer(3, strategy="uniform")
    pipeline = make_pipeline(bins, DecisionTreeClassifier()).fit(X, X[:, 0] // 10 == 1)
    assert "10 <= x0 < 20" in str(gx.explain(gx.convert(pipeline), [15.0]))
