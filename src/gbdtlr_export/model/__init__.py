"""The one representation that importers write and back ends read. NumPy only."""

from gbdtlr_export.model.builder import ForestBuilder, Tree
from gbdtlr_export.model.calibration import Calibration, Calibrator, Curve
from gbdtlr_export.model.features import Feature
from gbdtlr_export.model.forest import Forest
from gbdtlr_export.model.keyed_tables import KeyedTable, Part, extend, table_columns
from gbdtlr_export.model.model import Label, Link, Model, require_model
from gbdtlr_export.model.recoding import Recoding, recode
from gbdtlr_export.model.regression import BoostedLeaves, NumericTerm, Regression
from gbdtlr_export.model.schema import MISSING, UNSEEN, Column, Kind, Schema

__all__ = [
    "MISSING",
    "UNSEEN",
    "BoostedLeaves",
    "Calibration",
    "Calibrator",
    "Column",
    "Curve",
    "Feature",
    "Forest",
    "ForestBuilder",
    "KeyedTable",
    "Kind",
    "Label",
    "Link",
    "Model",
    "NumericTerm",
    "Part",
    "Recoding",
    "Regression",
    "Schema",
    "Tree",
    "extend",
    "recode",
    "require_model",
    "table_columns",
]
