"""`gbdtlr train`."""

import logging
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from gbdtlr_export.cli.arguments import request_of
from gbdtlr_export.cli.outputs import drafts
from gbdtlr_export.cli.publishing import announce, require_parity, write_model
from gbdtlr_export.cli.tables.cells import Cells
from gbdtlr_export.cli.tables.features import TABLE_KEY
from gbdtlr_export.cli.tables.labels import class_indices, find_classes, weights_of
from gbdtlr_export.cli.tables.whole import WholeTable, read_whole
from gbdtlr_export.cli.terminal import tell
from gbdtlr_export.conversion import convert, verify
from gbdtlr_export.errors import InputError, listed, quoted
from gbdtlr_export.inputs.inference import infer_schema
from gbdtlr_export.insight.text import counted, percent, table
from gbdtlr_export.model import Label
from gbdtlr_export.training import GBDTLRClassifier

# `verify` reaches every leaf with rows of its own; these add real ones.
_ROWS_VERIFIED = 2000


def run(args: Namespace) -> bool:
    with drafts(args.out, args.onnx, inputs=[*args.data, *args.validation]) as paths:
        data = read_whole(request_of(args), args.validation)
        assert data.label is not None
        if data.has_names and args.header is None:
            _check_header(data.label)
        classes = find_classes(data.label, args.positive)
        columns = [data.features, class_indices(data.label, classes)]
        columns += [weights_of(data.weight)] if data.weight else []
        tell(_description(data, data.label.name, classes))

        estimator = GBDTLRClassifier(
            categorical=data.categorical,
            passthrough=not args.no_passthrough,
            holdout=args.holdout,
            negative_sample_rate=args.negative_sample_rate,
            upstream_negative_rate=args.upstream_negative_rate,
            random_state=args.seed,
        )
        split = len(data.features) - data.validation_rows
        validation = tuple(column[split:] for column in columns) if args.validation else None
        with _showing_progress():
            estimator.fit(*(column[:split] for column in columns), validation=validation)

        tell("Checking that Numba and ONNX agree with the trained model.")
        model = convert(estimator)
        parity = verify(model, estimator, data.features[:_ROWS_VERIFIED])
        require_parity(parity)
        layout = {"columns": data.names, "label": data.label.name}
        model = replace(
            model,
            classes=tuple(classes[index] for index in estimator.classes_),
            metadata=model.metadata | {TABLE_KEY: layout},
        )
        write_model(model, args, paths)
    announce(model, args, parity)
    return True


def _check_header(label: Cells) -> None:
    """In a table of nothing but text, a first row of data looks just like a header."""
    if label.untyped and label.name in label.text().unique().to_pylist():
        raise InputError(
            f"The label's name, {quoted(label.name)}, is also one of its values, so the first "
            "line may be a row of data. Give --no-header if it is, or else --header."
        )


def _description(data: WholeTable, label: str, classes: Sequence[Label]) -> str:
    count = len(data.features)
    rows = [
        (
            column.name,
            column.kind,
            "" if column.kind == "numeric" else f"{len(column.vocabulary):,}",
            percent(data.features[column.name].null_count / count),
        )
        for column in infer_schema(data.features, data.categorical).columns
    ]
    predicted = f"; predicting {quoted(classes[1])}" if len(classes) == 2 else ""
    return (
        f"Read {counted(count, 'row')}. The label {quoted(label)} has the classes "
        f"{listed(classes)}{predicted}.\n"
        + table(("Column", "kind", "categories", "missing"), rows, "<<")
    )


class _Progress(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tell(record.getMessage())


@contextmanager
def _showing_progress() -> Iterator[None]:
    logger, handler = logging.getLogger("gbdtlr_export"), _Progress()
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
