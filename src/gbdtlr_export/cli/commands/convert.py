"""`gbdtlr convert`."""

from argparse import Namespace
from typing import Any

from gbdtlr_export.cli.outputs import drafts
from gbdtlr_export.cli.publishing import announce, write_model
from gbdtlr_export.conversion import convert


def run(args: Namespace) -> bool:
    with drafts(args.out, args.onnx, inputs=[args.source, *(args.data or ())]) as paths:
        model = convert(args.source, example=_example(args) if args.data else None)
        write_model(model, args, paths)
    announce(model, args)
    return True


def _example(args: Namespace) -> Any:
    # Most conversions read no table, and DuckDB and Arrow are slow to load.
    import pyarrow as pa

    from gbdtlr_export.cli.training_data import read_whole

    data = read_whole(args)
    columns = dict(zip(data.features.column_names, data.features.columns, strict=True))
    return pa.table(
        columns | {name: columns[name].dictionary_encode() for name in data.categorical}
    )
