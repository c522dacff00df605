"""The model: a schema, keyed tables, a forest, a regression and a link or a calibration."""

import json
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from math import isfinite
from typing import Any, Literal, get_args

import numpy as np

from gbdtlr_export.errors import InputError, ModelError
from gbdtlr_export.lazy import lazy
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.model.calibration import Calibration
from gbdtlr_export.model.checks import (
    LARGEST_FACTOR,
    require,
    require_unicode,
    require_within_limit,
)
from gbdtlr_export.model.features import Feature
from gbdtlr_export.model.forest import Forest
from gbdtlr_export.model.garbage import collector_paused
from gbdtlr_export.model.identity import digest, essentials
from gbdtlr_export.model.keyed_tables import KeyedTable, extend, table_columns, tables_behind
from gbdtlr_export.model.regression import Regression
from gbdtlr_export.model.schema import Schema

Link = Literal["identity", "sigmoid", "softmax", "exp"]
Label = str | int | float | bool

_SECTION_TYPES = ("bool", "u1", "<i4", "<i8", "<u8", "<f4", "<f8")


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """An immutable, validated model that no longer depends on the library that trained it.

    It predicts `link(link_scale * raw)`, where `raw` is the sum of the regression's weights that
    apply to a row. If `link` is "calibrated", it predicts what its `calibration` says.

    Attributes
    ----------
    classes
        The class labels, or None for a regression. With two labels and one output, the prediction
        is the probability of the second.
    extra_trees
        How many of the last trees the trainer added, each to cut one numeric column into bins for
        the regression. They are scored like any other tree, and left out of leaf indices.
    metadata
        JSON data about the model's origin. It affects neither scores nor `id`.
    parent_id
        The id of the model that this one was refitted from.
    tables
        The keyed tables. The forest and the regression read rows as `extend` gives them.
    sections
        Named arrays that are saved with the model and affect neither scores nor `id`, such as a
        trainer's running counts. Whoever reads one checks that it fits the model.
    """

    schema: Schema
    forest: Forest
    regression: Regression
    link: Link | Literal["calibrated"]
    link_scale: float = 1.0
    classes: tuple[Label, ...] | None = None
    extra_trees: int = 0
    metadata: dict[str, Any] = field(default_factory=dict)
    parent_id: str | None = None
    tables: tuple[KeyedTable, ...] = ()
    sections: Mapping[str, Array] = field(default_factory=dict)
    calibration: Calibration | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "metadata", _plain_metadata(self.metadata))
        object.__setattr__(self, "sections", _plain_sections(self.sections))
        object.__setattr__(self, "tables", tuple(self.tables))
        require_within_limit("keyed tables", len(self.tables))
        require_within_limit("derived columns", self.extended_width - len(self.schema.columns))
        is_id = isinstance(self.parent_id, str) and re.fullmatch("[0-9a-f]{64}", self.parent_id)
        require(self.parent_id is None or is_id, "its parent is not a model id")
        if self.calibration:
            fits = self.link == "calibrated" and self.link_scale == 1 and self.classes is not None
            require(fits, "its calibration does not take the place of a classifier's link")
            self.calibration.check_against(self.forest, self.regression)
        else:
            require(self.link in get_args(Link), f"{self.link!r} is not a link")
        require(0 < self.link_scale <= LARGEST_FACTOR, "the link's scale is out of range")
        require(self.link != "softmax" or self.outputs > 1, "softmax has only one output")
        require(0 <= self.extra_trees < self.forest.tree_count, "it has none of its source's trees")
        weighed = self.regression.term_rows[0] - 1
        require(weighed == self.forest.leaf_count, "its weights do not match its leaves and terms")
        if boosted := self.regression.boosted:
            changes = np.flatnonzero(np.diff(boosted.outputs)) + 1
            require(np.isin(changes, self.forest.leaf_offsets).all(), "a tree serves two outputs")
        numbers = [Feature.number(term.column) for term in self.regression.numeric_terms]
        features = (*self.features, *numbers)
        require_within_limit("categories in all features", sum(f.size for f in features))
        readers = Counter(feature.column for feature in features if feature.is_categorical)
        require_within_limit("categorical features on one column", max(readers.values(), default=0))
        for feature in features:
            self._check_feature(feature)
        for table in self.tables:
            for part in table.parts:
                part.feature.check_against(self.schema)
        if self.classes is not None:
            object.__setattr__(self, "classes", tuple(self.classes))
            self._check_classes(self.classes)

    def _check_feature(self, feature: Feature) -> None:
        if not len(self.schema.columns) <= feature.column < self.extended_width:
            feature.check_against(self.schema)
            return
        table, number = self.derivation(feature.column)
        if number is None:
            fits = feature.rule == "vocabulary" and feature.size == self.tables[table].size
            fits = fits and len(feature.missing) == 0
        else:
            fits = feature.rule == "number"
        require(fits, "a feature's rule does not suit its derived column")

    def _check_classes(self, labels: tuple[Label, ...]) -> None:
        kinds = set(map(type, labels))
        plain = len(kinds) == 1 and kinds <= set(get_args(Label))
        require(plain, "its class labels are not all text, all numbers or all booleans")
        finite = all(isfinite(label) for label in labels if isinstance(label, float))
        require(finite, "a class label is not finite")
        require_unicode(map(str, labels), "a class label")
        fits = {len(labels), len(set(labels))} == {max(self.outputs, 2)} and self.link != "exp"
        require(fits, "its classes do not match its outputs")

    @lazy
    def id(self) -> str:
        """A SHA-256 of all that decides a prediction: equal models have equal ids anywhere."""
        with collector_paused():
            return digest(*essentials(self))

    @property
    def feature_names(self) -> tuple[str, ...]:
        """The input columns, in the order that arrays must have."""
        return self.schema.names

    @property
    def features(self) -> tuple[Feature, ...]:
        """Those that read extended rows: the forest's, and then the category terms."""
        return (*self.forest.features, *self.regression.category_terms)

    @property
    def all_features(self) -> tuple[Feature, ...]:
        """Those, and then each table's parts'. Ids and saved files depend on this order."""
        return (*self.features, *(part.feature for table in self.tables for part in table.parts))

    @lazy
    def table_columns(self) -> Array:
        """Each table's position column in extended rows, and then `extended_width`."""
        return table_columns(len(self.schema.columns), self.tables)

    @lazy
    def extended_width(self) -> int:
        return int(self.table_columns[-1])

    @lazy
    def extended_names(self) -> tuple[str, ...]:
        """The columns' names, then such as "key(user, item)" and "rate(user, item)"."""
        names, uses = list(self.feature_names), Counter(self.feature_names)
        for table in self.tables:
            columns = ", ".join(self.feature_names[at] for at in table.columns)
            for name in (f"{number}({columns})" for number in ("key", *table.names)):
                uses[name] += 1
                names.append(name if uses[name] == 1 else f"{name} #{uses[name]}")
        return tuple(names)

    @lazy
    def columns_read(self) -> list[int]:
        """The columns of the extended rows that a split or a term reads, ascending."""
        return sorted({*self.forest.split_columns.tolist(), *self.regression.term_columns})

    @lazy
    def tables_in_use(self) -> dict[int, KeyedTable]:
        """The tables that derive any of those, by their position columns."""
        return tables_behind(self.columns_read, len(self.schema.columns), self.tables)

    def extend(self, rows: Array) -> Array:
        """Encoded rows, followed by their derived columns."""
        return extend(rows, self.tables)

    def derivation(self, column: int) -> tuple[int, int | None]:
        """Which table gives a derived column, and as which of its numbers; None is the position."""
        table = int(self.table_columns.searchsorted(column, "right")) - 1
        number = int(column - self.table_columns[table]) - 1
        return table, None if number < 0 else number

    @property
    def outputs(self) -> int:
        return self.regression.outputs

    @property
    def source_trees(self) -> int:
        """How many trees came from the training library."""
        return self.forest.tree_count - self.extra_trees

    @property
    def source_leaves(self) -> int:
        """How many leaves the source's trees have. They come first in the forest."""
        return int(self.forest.leaf_offsets[self.source_trees])

    def __repr__(self) -> str:
        return (
            f"<Model {self.id[:12]}: {len(self.feature_names)} columns, "
            f"{self.source_trees} trees, {self.link} link>"
        )


def require_model(given: object) -> None:
    """The check that every public function makes of its `model` argument."""
    if not isinstance(given, Model):
        raise InputError(
            f"Expected a Model, not a {type(given).__name__}. Get one from `convert` or `load`."
        )


def _plain_sections(given: Mapping[str, Any]) -> dict[str, Array]:
    """Read-only copies, under names and in types that a file can hold."""
    sections = {}
    for name, values in given.items():
        is_name = isinstance(name, str) and re.fullmatch("[a-z0-9_.]{1,100}", name)
        require(is_name, "a section's name is not of lower-case letters, digits, '_' and '.'")
        array = sections[name] = np.array(values, order="C", ndmin=1)
        is_plain = any(array.dtype == dtype for dtype in _SECTION_TYPES)
        require(is_plain, f"the section {name!r} holds {array.dtype}")
        array.flags.writeable = False
    return sections


def _plain_metadata(given: Any) -> dict[str, Any]:
    """A copy as strict JSON data: NumPy values become plain ones, and NaN and infinities null."""
    try:
        text = json.dumps(given, default=lambda value: value.tolist())
        metadata = json.loads(text, parse_constant=lambda _: None)
    except (AttributeError, TypeError, ValueError, RecursionError) as error:
        raise ModelError(f"The model's metadata is not JSON data: {error}.") from error
    require(isinstance(metadata, dict), "its metadata is not a mapping")
    for section in ("libraries", "parameters", "metrics", "tags"):
        require(isinstance(metadata.get(section, {}), dict), f"its {section} are not a mapping")
    tags = metadata.get("tags", {}).values()
    require(all(isinstance(tag, str) for tag in tags), "a tag's value is not text")
    return dict(metadata)
