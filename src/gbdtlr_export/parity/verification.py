"""Running an oracle and the back ends on the same rows."""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np

from gbdtlr_export.errors import InputError, ParityError
from gbdtlr_export.files import StrPath
from gbdtlr_export.inputs.encoder import Encoder
from gbdtlr_export.measures.tolerances import FLOAT32_TOLERANCE, largest_error
from gbdtlr_export.model import Model, require_model
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.native.library import Library, can_load
from gbdtlr_export.native.seal import is_library, read_sealed
from gbdtlr_export.parity.back_ends import (
    BackEnd,
    NativeBackEnd,
    OnnxBackEnd,
    ScorerBackEnd,
    onnx_back_ends,
)
from gbdtlr_export.parity.batches import Batch, batch_size, given_batches, rereadable
from gbdtlr_export.parity.oracles import Answer, Oracle, ReferenceOracle, Refused
from gbdtlr_export.parity.report import ParityReport
from gbdtlr_export.parity.wide_probes import probes_for
from gbdtlr_export.scoring import Router

# The check of a conversion stops after this many (row, tree) pairs, or rows, to stay quicker than
# training. Few trees on very many categories have a probe row for each category.
_ROUTED_PAIRS, _ROUTED_ROWS = 2**23, 2**17
_TREES_FOR_A_TABLE = 16  # A keyed table makes a probe row cost about as much as so many trees.
_SCORED_ROWS, _EXAMPLE_ROWS = 256, 4096
_GROSS_ERROR = 1e-3

_FLOAT32_SUMS = (
    "Every leaf agrees. The source adds in float32, so where large leaf values cancel, its own "
    "rounding can exceed what is allowed."
)
_STEEP_CURVE = (
    "Every leaf agrees. The isotonic curve rises up to {:.0e} times as fast as the score under it, "
    "and magnifies a difference in that score's last bit as much."
)
_ONLY_GIVEN_ROWS = (
    "The probe rows agree, so the given rows were read in two ways. The library may take columns "
    "by position, round an integer array, tell dense zeros from sparse ones, or (XGBoost) take an "
    "unseen category for a known one; a float32 graph rounds its input. Give `convert` (as "
    "`example`) and `verify` rows in the form used in training."
)


def compare(model: Model, oracle: Oracle, X: Any = None, exported: Any = None) -> ParityReport:
    """Hold `Scorer` and the exports against an oracle, on probe rows and on `X`.

    `exported` is a graph, a native library's path, or a list of those. Without any, each kind of
    graph that is practical is built.
    """
    X = rereadable(X)
    given_rows = 0 if X is None else Encoder(model.schema).bind(X).rows
    comparison = _Comparison(model, oracle, exported)
    comparison.try_probes()
    if given_rows:
        comparison.try_given(X, given_rows)
    return comparison.report()


def check_back_ends(model: Model, X: Any = None, exported: Any = None) -> ParityReport:
    """Where there is no source: hold `Scorer` and the exports against the reference evaluator."""
    require_model(model)
    if X is not None and _number_type(exported) == "float32":
        # The graph rounds its input, so the others get it rounded too.
        encoder, numeric = Encoder(model.schema), model.schema.positions("numeric")
        rows = np.array(encoder.encode(X), np.float64)
        with np.errstate(over="ignore"):
            rows[:, numeric] = rows[:, numeric].astype(np.float32)
        X = Batch.of_rows(encoder, rows).data
    return compare(model, ReferenceOracle(model), X, exported)


def check_example(model: Model, oracle: Oracle, example: Any) -> None:
    """Raise a ParityError if a pipeline takes the example's first rows to other leaves.

    Probe rows reach its steps in a form that we choose, and so cannot show what they make of
    the caller's own container and missing values.
    """
    scorer, encoder = ScorerBackEnd(model), Encoder(model.schema)
    # Rows that either side refuses show nothing, and would not be scored in silence.
    with suppress(Refused, InputError), warnings.catch_warnings(action="ignore"):
        rows, size = encoder.bind(example).rows, min(batch_size(model), _EXAMPLE_ROWS)
        for batch in islice(given_batches(encoder, example, rows, size), 1):
            leaves = oracle.answer_untouched(batch.data, len(batch.rows)).leaves
            scorer.check(batch, Answer(leaves, None))
    if scorer.mismatches:
        raise ParityError(
            f"The pipeline reads rows of `example` in another way than a model can: "
            f"{str(next(iter(scorer.mismatches.values()))).rstrip('.')}. Its steps may take None "
            "for a value, or misread the gaps of a category column. Give that column a plain type, "
            "with NaN where it is missing, and fit the pipeline again."
        )


def check_routing(model: Model, oracle: Oracle) -> None:
    """Raise a ParityError unless the probe rows reach the oracle's leaves.

    A few rows are also scored, loosely, which would show a link or a base score read wrongly.
    """
    scorer, encoder, faults = ScorerBackEnd(model), Encoder(model.schema), []
    for rows in probes_for(model).batches(batch_size(model)):
        batch = Batch.of_rows(encoder, rows)
        if (leaves := oracle.leaves(batch.data)).shape[1] != model.source_trees:
            faults.append(_other_tree_count(model, leaves))
            break
        scorer.check(batch, Answer(leaves, None))
        cost = model.source_trees + _TREES_FOR_A_TABLE * len(model.tables_in_use)
        most_rows = min(_ROUTED_PAIRS / cost, _ROUTED_ROWS)
        if scorer.mismatches or scorer.result().rows >= most_rows:
            break
    faults += map(str, scorer.mismatches.values())

    data = _without_missing(encoder, rows[:_SCORED_ROWS]).data
    found, expected = scorer.scorer.predict(data), np.asarray(oracle.answer(data).predictions)
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=1)
    if largest_error(found / scale, expected / scale) > _GROSS_ERROR:
        faults.append("its scores are not the sums of its leaves that we expect")
    if faults := faults + sorted(oracle.problems):
        raise ParityError(
            f"The converted model disagrees with {oracle.name}: {faults[0].rstrip('.')}. This "
            "release of the library may work differently. Upgrade gbdtlr-export, or train with an "
            "earlier one."
        )


class _Comparison:
    """The back ends, and what the rows so far have shown."""

    def __init__(self, model: Model, oracle: Oracle, exported: Any) -> None:
        self._model, self._oracle, self._encoder = model, oracle, Encoder(model.schema)
        self._unchecked: list[str] = []
        self._back_ends = [ScorerBackEnd(model), *self._exports(exported)]
        if oracle.sums_in_float32:
            for back_end in self._back_ends:
                back_end.tolerance = FLOAT32_TOLERANCE
        self._probes = probes_for(model, _number_type(exported))
        self._router = Router(model.forest, model.extended_width)
        self._reached = np.zeros(model.forest.leaf_count, bool)
        self._probe_rows = self._given_rows = 0

    def try_probes(self) -> None:
        for rows in self._probes.batches(batch_size(self._model)):
            self._probe_rows += len(rows)
            batch = Batch.of_rows(self._encoder, rows)
            if not self._oracle.scores_missing and np.isnan(rows).any():
                self._check(batch, Answer(self._oracle.leaves(batch.data), None))
                batch = _without_missing(self._encoder, rows)
            self._check(batch, self._oracle.answer(batch.data))

    def try_given(self, X: Any, rows: int) -> None:
        probes_agree = self.report().ok
        try:
            for batch in given_batches(self._encoder, X, rows, batch_size(self._model)):
                self._check(batch, self._oracle.answer_untouched(batch.data, len(batch.rows)))
                self._given_rows += len(batch.rows)
        except Refused as error:
            self._unchecked.append(
                f"The given rows could not be checked: the library does not take them ({error}). "
                "Pass them in the form used in training."
            )
        if probes_agree and self.report().leaf_mismatches:
            self._oracle.notes.add(_ONLY_GIVEN_ROWS)

    def report(self) -> ParityReport:
        results = tuple(back_end.result() for back_end in self._back_ends)
        problems, notes = tuple(sorted(self._oracle.problems)), sorted(self._oracle.notes)
        leaves_agree = not (problems or any(result.leaf_mismatches for result in results))
        if leaves_agree and not all(result.ok for result in results):
            calibration = self._model.calibration
            if calibration and calibration.method == "isotonic":
                notes.append(_STEEP_CURVE.format(calibration.knots.slope.max()))
            elif self._oracle.sums_in_float32:
                notes.append(_FLOAT32_SUMS)
        first_wrong = next((each.mismatches for each in self._back_ends if each.mismatches), {})
        source_leaves = slice(self._model.source_leaves)
        return ParityReport(
            against=self._oracle.name,
            engines=results,
            probe_rows=self._probe_rows,
            data_rows=self._given_rows,
            leaves_reached=int(self._reached[source_leaves].sum()),
            leaves_reachable=int((self._probes.reachable | self._reached)[source_leaves].sum()),
            mismatches=tuple(first_wrong.values()),
            problems=problems,
            notes=tuple(notes),
            unchecked=tuple(self._unchecked),
        )

    def _check(self, batch: Batch, answer: Answer) -> None:
        self._reached[self._router.positions(self._model.extend(batch.rows))] = True
        if answer.leaves is not None and answer.leaves.shape[1] != self._model.source_trees:
            self._oracle.problems.add(_other_tree_count(self._model, answer.leaves))
            answer = Answer(None, answer.predictions)
        for back_end in self._back_ends:
            back_end.check(batch, answer)

    def _exports(self, exported: Any) -> Iterator[BackEnd]:
        if exported is None:
            yield from onnx_back_ends(self._model, self._oracle.notes)
        for export in _listed(exported):
            if is_library(export):
                yield from self._library(export)
            elif self._holds_the_model("ONNX graph", _graph_description(export)):
                yield OnnxBackEnd(self._model, export)

    def _library(self, path: StrPath) -> Iterator[BackEnd]:
        code, description = read_sealed(path)
        if not self._holds_the_model("native library", description):
            return
        if not can_load(description):
            self._unchecked.append(
                f"The native library is for {description['target']}, so it cannot run here. "
                "Verify it on such a machine."
            )
            return
        library = Library(code, description)
        if not library.passes_self_test():
            self._oracle.problems.add("The native library fails its self-test.")
        self._oracle.notes.add(f"Native kernels that were run: {', '.join(library.workspaces)}.")
        yield NativeBackEnd(self._model, library)

    def _holds_the_model(self, kind: str, description: dict[str, Any]) -> bool:
        held, wanted = description["model_id"], self._model.id
        if held != wanted:
            self._oracle.problems.add(
                f"The {kind} holds another model: {held[:12]!r}, not {wanted[:12]!r}."
            )
        return bool(held == wanted)


def _listed(exported: Any) -> list[Any]:
    if isinstance(exported, list | tuple):
        return list(exported)
    return [] if exported is None else [exported]


def _graph_description(graph: Any) -> dict[str, Any]:
    from gbdtlr_export.onnx_export import read_description

    return read_description(graph)


def _number_type(exported: Any) -> str:
    """The narrowest float that any of the exports takes."""
    graphs = (export for export in _listed(exported) if not is_library(export))
    is_narrow = any(_graph_description(graph)["dtype"] == "float32" for graph in graphs)
    return "float32" if is_narrow else "float64"


def _without_missing(encoder: Encoder, rows: Array) -> Batch:
    fillers = [0.0 if column.kind == "numeric" else np.nan for column in encoder.schema.columns]
    return Batch.of_rows(encoder, np.where(np.isnan(rows), fillers, rows))


def _other_tree_count(model: Model, leaves: Array) -> str:
    return f"The source has {leaves.shape[1]:,} trees, and the model {model.source_trees:,}."
