"""Running a source and the back ends on the same rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np

from gbdtlr_export.errors import ParityError
from gbdtlr_export.inputs.binding import bind, encode
from gbdtlr_export.measures.tolerances import FLOAT32_TOLERANCE, largest_error
from gbdtlr_export.model import Model, reference, require_model
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.parity.batches import Batch, batch_size, given_batches
from gbdtlr_export.parity.engines import Engine, OnnxEngine, ScorerEngine, onnx_engines
from gbdtlr_export.parity.probes import Probes
from gbdtlr_export.parity.report import ParityReport

# The check of a conversion stops after this many (row, tree) pairs, to stay quicker than training.
_ROUTED_PAIRS = 2**23
_SCORED_ROWS = 256
_GROSS_ERROR = 1e-3


@dataclass(frozen=True)
class Oracle:
    """What a model is held against. Both functions take data as a caller would send it.

    Attributes
    ----------
    sums_in_float32
        Whether its own scores have only float32's precision.
    scores_missing
        False if it routes missing values but refuses to score them.
    """

    name: str
    leaves: Callable[[Any], Array]
    predict: Callable[[Any], Array]
    sums_in_float32: bool = False
    scores_missing: bool = True


def compare(model: Model, oracle: Oracle, X: Any = None, exported: Any = None) -> ParityReport:
    """Hold `Scorer` and ONNX against an oracle, on probe rows and on `X`.

    The graph is `exported`, if one is given; otherwise each kind that is practical is built.
    """
    table = None if X is None else bind(model.schema, X)
    graphs, notes, problems, dtype = _graphs(model, exported)
    scorer = ScorerEngine(model)
    engines = [scorer, *graphs]
    for engine in engines if oracle.sums_in_float32 else ():
        engine.tolerance = FLOAT32_TOLERANCE

    probes, size = Probes(model, dtype), batch_size(model)
    given = () if table is None else given_batches(table, size, dtype)
    reached, rows = np.zeros(model.forest.leaf_count, bool), 0
    for batch in chain((Batch.of(model.schema, part) for part in probes.batches(size)), given):
        rows += len(batch.rows)
        reached[scorer.scorer.predict_encoded(batch.rows, output="positions")] = True
        for asked, leaves, predictions in _answers(model, oracle, batch):
            if leaves.shape[1] != model.source_trees:
                problems["trees"] = _other_tree_count(model, leaves)
            for engine in engines:
                engine.check(asked, None if "trees" in problems else leaves, predictions)

    source_leaves = slice(model.source_leaves)
    data_rows = 0 if table is None else table.rows
    report = ParityReport(
        oracle.name,
        tuple(engine.result() for engine in engines),
        rows - data_rows,
        data_rows,
        int(reached[source_leaves].sum()),
        int((probes.reachable | reached)[source_leaves].sum()),
        tuple(next((e.mismatches.values() for e in engines if e.mismatches), ())),
        tuple(problems.values()),
    )
    if oracle.sums_in_float32 and not (report.ok or report.leaf_mismatches or problems):
        notes.append(
            "Every leaf agrees. The source adds in float32, so where large leaf values cancel, its "
            "own rounding can exceed what is allowed."
        )
    return replace(report, notes=tuple(notes))


def check_back_ends(model: Model, X: Any = None, exported: Any = None) -> ParityReport:
    """Where there is no source: hold `Scorer` and ONNX against the slow, obvious evaluator."""
    require_model(model)
    oracle = Oracle(
        "the reference evaluator",
        lambda data: reference.predict_leaves(model, encode(model.schema, data)),
        lambda data: reference.predict(model, encode(model.schema, data)),
    )
    return compare(model, oracle, X, exported)


def check_routing(model: Model, oracle: Oracle) -> None:
    """Raise a ParityError unless the probe rows reach the oracle's leaves.

    A few rows are also scored, loosely, which would show a link or a base score read wrongly.
    """
    scorer, faults = ScorerEngine(model), []
    for rows in Probes(model).batches(batch_size(model)):
        batch = Batch.of(model.schema, rows)
        if (leaves := oracle.leaves(batch.data)).shape[1] != model.source_trees:
            faults.append(_other_tree_count(model, leaves))
            break
        scorer.check(batch, leaves, None)
        if scorer.mismatches or scorer.result().rows * model.source_trees >= _ROUTED_PAIRS:
            break
    faults += map(str, scorer.mismatches.values())

    data = _without_missing(model, rows[:_SCORED_ROWS]).data
    found, expected = scorer.scorer.predict(data), oracle.predict(data)
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=1)
    if not faults and largest_error(found / scale, expected / scale) > _GROSS_ERROR:
        faults.append("its scores are not the sums of its leaves that we expect")
    if faults:
        raise ParityError(
            f"The converted model disagrees with {oracle.name}: {faults[0]}. This release of the "
            "library may work differently. Upgrade gbdtlr-export, or train with an earlier one."
        )


def _graphs(model: Model, exported: Any) -> tuple[list[Engine], list[str], dict[str, str], str]:
    """The ONNX engines, notes, problems, and the type of number that the graphs take."""
    if exported is None:
        return *onnx_engines(model), {}, "float64"
    from gbdtlr_export.onnx_export import read_description

    description = read_description(exported)
    if (held := description["model_id"]) != model.id:
        problem = f"The ONNX graph holds another model: {held[:12]!r}, not {model.id[:12]!r}."
        return [], [], {"graph": problem}, "float64"
    return [OnnxEngine(model, exported)], [], {}, description["dtype"]


def _answers(
    model: Model, oracle: Oracle, batch: Batch
) -> Iterator[tuple[Batch, Array, Array | None]]:
    if not oracle.scores_missing and np.isnan(batch.rows).any():
        yield batch, oracle.leaves(batch.data), None
        batch = _without_missing(model, batch.rows)
    yield batch, oracle.leaves(batch.data), oracle.predict(batch.data)


def _without_missing(model: Model, rows: Array) -> Batch:
    fillers = [0.0 if column.kind == "numeric" else np.nan for column in model.schema.columns]
    return Batch.of(model.schema, np.where(np.isnan(rows), fillers, rows))


def _other_tree_count(model: Model, leaves: Array) -> str:
    return f"The source has {leaves.shape[1]:,} trees, and the model {model.source_trees:,}."
