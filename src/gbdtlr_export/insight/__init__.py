"""How good a model is, why it scores a row as it does, and how two versions differ.

`inputs` and `scoring` load Numba, so they are imported only by the functions that read rows.
"""

from gbdtlr_export.insight.comparison import Diff, diff
from gbdtlr_export.insight.evaluation import Evaluation, evaluate
from gbdtlr_export.insight.explanation import Explanation, explain, explain_rows
from gbdtlr_export.insight.shares import ColumnShares
from gbdtlr_export.insight.summary import Summary, summarize

__all__ = [
    "ColumnShares",
    "Diff",
    "Evaluation",
    "Explanation",
    "Summary",
    "diff",
    "evaluate",
    "explain",
    "explain_rows",
    "summarize",
]
