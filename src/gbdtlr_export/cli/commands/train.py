"""`gbdtlr train`."""

import logging
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import pyarrow as pa

from gbdtlr_export.cli.model_data import TABLE_KEY
from gbdtlr_export.cli.publishing import announce, model_drafts, require_parity, write_model
from gbdtlr_export.cli.terminal import tell
from gbdtlr_export.cli.training_data import read_whole
from gbdtlr_export.conversion import convert, verify
from gbdtlr_export.errors import InputError, listed, quoted
from gbdtlr_export.inputs.from_files.file_columns import FileColumn
from gbdtlr_export.inputs.from_files.file_labels import (
    checked_labels,
    checked_weights,
    find_classes,
)
from gbdtlr_export.inputs.from_files.file_types import typed_alone
from gbdtlr_export.inputs.labels import label_indices
from gbdtlr_export.insight import aligned, counted, percent
from gbdtlr_export.model import Label, Schema
from gbdtlr_export.training import GBDTLRClassifier

# `verify` makes up rows that reach every leaf. This many of the user's rows are checked too.
_ROWS_VERIFIED = 2000


def run(args: Namespace) -> bool:
    with model_drafts(args, inputs=[*args.data, *args.validation]) as paths:
        data = read_whole(args, args.validation)
        assert data.label is not None
        if data.has_header and args.header is None:
            _check_header(data.label)
        classes = find_classes(data.label, args.positive)
        # The estimator sorts classes, so it is given their positions: --positive stays last.
        columns = [data.features, label_indices(classes, checked_labels(data.label, classes))]
        columns += [checked_weights(data.weight)] if data.weight else []
        tell(_overview(data.features.shape[0], data.label.name, classes))

        estimator = GBDTLRClassifier(
            categorical=data.categorical,
            crosses=None if args.no_crosses else data.crosses or "auto",
            monotone=data.monotone,
            passthrough=not args.no_passthrough,
            holdout=args.holdout,
            negative_sample_rate=args.negative_sample_rate,
            upstream_negative_rate=args.upstream_negative_rate,
            random_state=args.seed,
        )
        split = data.features.shape[0] - data.validation_rows
        validation = tuple(column[split:] for column in columns) if args.validation else None
        groups = data.group and typed_alone(data.group, categorical=True)[:split]
        time = data.time and (data.time.text() if data.time.untyped else data.time.values)[:split]
        with _showing_progress(data.features[:split]):
            training = (column[:split] for column in columns)
            estimator.fit(*training, validation=validation, groups=groups, time=time)
        if estimator.crosses_:
            tell(f"Crosses: {', '.join(map(' x '.join, estimator.crosses_))}.")

        tell("Checking that Numba and ONNX agree with the trained model.")
        model = convert(estimator)
        parity = verify(model, estimator, data.features[:_ROWS_VERIFIED])
        require_parity(parity)
        layout: dict[str, object] = {"columns": data.names, "label": data.label.name}
        layout |= {} if data.first_index is None else {"first_index": data.first_index}
        model = replace(
            model,
            classes=tuple(classes[index] for index in estimator.classes_),
            metadata=model.metadata | {TABLE_KEY: layout},
        )
        write_model(model, args, paths)
    announce(model, args, parity)
    return True


def _check_header(label: FileColumn) -> None:
    """In a table of nothing but text, a first row of data looks just like a header."""
    if label.untyped and label.name in label.text().unique().to_pylist():
        raise InputError(
            f"The label's name, {quoted(label.name)}, is also one of its values, so the first "
            "line may be a row of data. Give --no-header if it is, or else --header."
        )


def _overview(rows: int, label: str, classes: Sequence[Label]) -> str:
    predicted = f"; predicting {quoted(classes[1])}" if len(classes) == 2 else ""
    return (
        f"Read {counted(rows, 'row')}. The label {quoted(label)} has the classes "
        f"{listed(classes)}{predicted}."
    )


def _column_table(schema: Schema, features: pa.Table) -> str:
    if not isinstance(features, pa.Table):  # libsvm text, which may have a million columns
        return f"{counted(features.shape[1], 'column')}, with {features.nnz:,} values in all."
    rows = [
        (
            column.name,
            column.kind,
            "" if column.kind == "numeric" else f"{len(column.vocabulary):,}",
            percent(features[column.name].null_count / len(features)),
        )
        for column in schema.columns
    ]
    return aligned(("Column", "kind", "categories", "missing"), rows, "<<")


class _Progress(logging.Handler):
    """Prints the estimator's progress, and the schema as soon as it has been inferred."""

    def __init__(self, features: pa.Table) -> None:
        super().__init__()
        self._features = features

    def emit(self, record: logging.LogRecord) -> None:
        if schema := getattr(record, "schema", None):
            tell(_column_table(schema, self._features))
        elif record.levelno >= logging.INFO:
            tell(record.getMessage())


@contextmanager
def _showing_progress(features: pa.Table) -> Iterator[None]:
    logger, handler = logging.getLogger("gbdtlr_export"), _Progress(features)
    level = logger.level
    logger.setLevel(logging.DEBUG)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
