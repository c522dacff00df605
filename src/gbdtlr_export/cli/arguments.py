"""From parsed arguments to a request for tables."""

from argparse import Namespace
from dataclasses import fields

from gbdtlr_export.cli.tables.options import ReadOptions
from gbdtlr_export.cli.tables.request import Request


def request_of(args: Namespace) -> Request:
    given = vars(args)
    options = ReadOptions(**{f.name: given[f.name] for f in fields(ReadOptions) if f.name in given})
    columns = {
        f"--{flag}": [given[flag]] if isinstance(given[flag], str) else given[flag]
        for flag in ("label", "weight", "by", "keep", "drop", "categorical")
        if given.get(flag) is not None
    }
    return Request(args.data, options, columns, given.get("optional", ()))
