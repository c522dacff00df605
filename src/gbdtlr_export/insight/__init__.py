"""How good a model is, why it scores a row as it does, how two versions differ, and what drifted.

`inputs` and `scoring` load Numba, so they are imported only by the functions that read rows.
"""

from gbdtlr_export.insight.column_shares import ColumnShares
from gbdtlr_export.insight.diff.gate import diff
from gbdtlr_export.insight.diff.report import Diff
from gbdtlr_export.insight.drift.report import Drift, drift
from gbdtlr_export.insight.evaluate.evaluation import Evaluation, evaluate
from gbdtlr_export.insight.explain.explanation import Explanation, explain, explain_rows
from gbdtlr_export.insight.summary import Summary, summarize
from gbdtlr_export.insight.text import aligned, counted, number, percent, printable, sections

__all__ = [
    "ColumnShares",
    "Diff",
    "Drift",
    "Evaluation",
    "Explanation",
    "Summary",
    "aligned",
    "counted",
    "diff",
    "drift",
    "evaluate",
    "explain",
    "explain_rows",
    "number",
    "percent",
    "printable",
    "sections",
    "summarize",
]
