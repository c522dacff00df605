"""Every command's arguments. Nothing heavy is imported here, so that help is quick."""

from argparse import Action, ArgumentParser, BooleanOptionalAction, Namespace
from typing import Any, NoReturn, get_args

from gbdtlr_export.cli import flag_types as types
from gbdtlr_export.tablefiles.formats import Format


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}. See `{self.prog} --help`.\n")

    def columns(self, flag: str, help: str) -> None:
        self.add_argument(
            flag, type=types.names, action="extend", default=[], metavar="A,B", help=help
        )


class _Version(Action):
    def __call__(self, parser: ArgumentParser, *_: Any) -> NoReturn:
        from importlib.metadata import version

        print("gbdtlr", version("gbdtlr-export"))
        parser.exit()


class _InPlaceOf(Action):
    """A flag that excuses the positional argument `const`.

    With `nargs="?"` instead, argparse would refuse that argument after any flag.
    """

    def __call__(self, _: ArgumentParser, found: Namespace, value: Any, *__: Any) -> None:
        self.const.required = False
        setattr(found, self.dest, value)


def build_parser() -> ArgumentParser:
    parser = _Parser(
        prog="gbdtlr",
        description="Train GBDT+LR models, score tables with them, and export them.",
        epilog="Exit status: 0 done, 1 a check failed, 2 bad input.",
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="print the version")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, (add_arguments, summary) in _COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        add_arguments(command)
        if name != "score":
            command.add_argument("--json", action="store_true", help="print the result as JSON")
    return parser


def _train(command: _Parser) -> None:
    add = command.add_argument
    _data(command)
    _labels(command, required=True)
    _saving(command)
    command.columns("--categorical", "columns of ids or categories that look like numbers")
    command.columns("--drop", "columns to leave out")
    add(
        "--group",
        metavar="COL",
        help="a column, such as a user id, whose rows are held out together",
    )
    add("--time", metavar="COL", help="when each row happened: choices are made on the latest")
    crosses = command.add_mutually_exclusive_group().add_argument
    crosses(
        "--cross",
        type=types.names,
        action="append",
        default=[],
        metavar="A,B",
        help="categorical columns to cross, in place of those found (may be repeated)",
    )
    crosses("--no-crosses", action="store_true", help="do not look for crosses")
    add(
        "--monotone",
        type=types.signs,
        action="extend",
        default=[],
        metavar="COL=+1",
        help="as COL rises, the probability never falls (+1) or never rises (-1)",
    )
    add("--positive", metavar="CLASS", help="of two classes, the one whose probability to predict")
    add(
        "--validation",
        action="append",
        default=[],
        metavar="FILE",
        help="rows on which to choose settings, and not to train (may be repeated)",
    )
    add("--seed", type=types.whole(0, 2**31 - 1), default=0, metavar="N", help="default 0")
    add("--holdout", type=float, metavar="SHARE", help="rows that only the regression sees")
    add("--no-passthrough", action="store_true", help="give the regression only the leaves")
    add(
        "--negative-sample-rate",
        type=float,
        default=1.0,
        metavar="SHARE",
        help="train on this share of the negatives, and correct for it",
    )
    _upstream_rate(command, default=1.0)
    _reading(command)


def _score(command: _Parser) -> None:
    add = command.add_argument
    _model(command)
    _data(command)
    add("--out", metavar="FILE", help=".csv, .tsv, .jsonl or .parquet (default: CSV on stdout)")
    command.columns("--keep", "columns to copy to the output")
    add(
        "--scores",
        choices=("prediction", "raw", "leaves", "contributions"),
        default="prediction",
        help="raw is the score before the link, such as log-odds; leaves gives each tree's leaf "
        "id; contributions gives each column's share of the raw score (SHAP values)",
    )
    add("--threads", type=types.whole(1, 1024), metavar="N", help="default: one for each core")
    _reading_for_a_model(command)


def _convert(command: _Parser) -> None:
    command.add_argument(
        "source", metavar="SOURCE", help="a LightGBM, XGBoost or CatBoost model file"
    )
    _saving(command)
    command.add_argument(
        "--example",
        dest="data",
        nargs=1,
        metavar="DATA",
        help="training rows: for names and types that SOURCE does not record, and for drift",
    )
    command.add_argument(
        "--missing", type=float, metavar="X", help="the number that XGBoost was told means missing"
    )
    command.add_argument(
        "--link",
        choices=("identity", "sigmoid", "softmax", "exp"),
        help="for a custom objective, what follows the sum of the leaves (default: identity)",
    )
    command.columns("--categorical", "the example's integer columns that were categories")
    command.columns("--drop", "the example's columns that were not features, such as the label")
    _reading(command)


def _export(command: _Parser) -> None:
    add = command.add_argument
    _model(command)
    _exports(command, "write {}")
    for flag, choices in (
        ("--graph", ("folded", "leaves", "one_hot")),
        ("--dtype", ("float64", "float32")),
        ("--inputs", ("grouped", "columns")),
    ):
        add(flag, choices=choices, help=f"for ONNX; default {choices[0]}")
    add("--sparse", action="store_true", help="take sparse rows, and only the columns in use")


def _verify(command: _Parser) -> None:
    _model(command)
    _exports(command, "check that {} is the same model")
    _data(command, "--data")
    _reading_for_a_model(command)


def _evaluate(command: _Parser) -> None:
    add = command.add_argument
    _model(command)
    _data(command)
    _labels(command, required=True)
    _dividing(command, "also measure each value of this column")
    add("--plot", metavar="FILE", help="draw ROC, calibration and importance (.png, .svg, .pdf)")
    _upstream_rate(command)
    _reading_for_a_model(command)


def _refit(command: _Parser) -> None:
    _model(command)
    _data(command)
    _labels(command, required=True)
    _saving(command)
    command.add_argument("--step", type=float, help="the learning rate (default: a safe one)")
    command.add_argument(
        "--max-ids",
        type=int,
        metavar="N",
        help="the most ids of a column or a cross (default: 100,000); 0 learns no new ones",
    )
    _upstream_rate(command)
    _reading_for_a_model(command)


def _inspect(command: _Parser) -> None:
    command.add_argument("model", metavar="MODEL", help="a saved model, or an export")
    _top(command, "leaves")


def _diff(command: _Parser) -> None:
    add = command.add_argument
    add("a", metavar="A", help="the live model")
    add(
        "--baseline",
        action=_InPlaceOf,
        const=add("b", metavar="B", help="the candidate"),
        metavar="COL",
        help="a column of the live model's scores, in place of A",
    )
    _data(command, "--data")
    _labels(command, required=False)
    for flag, limited in (
        ("--max-entropy-increase", "the rise in normalized entropy (needs --label)"),
        ("--max-calibration-error", "the distance of B's calibration from 1 (needs --label)"),
        ("--max-score-shift", "how far scores move (needs --data)"),
        ("--max-grouped-auc-decrease", "the fall in grouped AUC (needs --label and --group)"),
    ):
        add(flag, type=float, metavar="LIMIT", help=f"a limit on {limited}")
    _dividing(command, "hold the limits for each value of this column too")
    add("--plot", metavar="FILE", help="draw both models' ROC and calibration (.png, .svg, .pdf)")
    _upstream_rate(command)
    _reading_for_a_model(command)


def _drift(command: _Parser) -> None:
    _model(command)
    _data(command)
    command.add_argument(
        "--max-psi",
        type=float,
        default=0.2,
        metavar="LIMIT",
        help="a limit on each column's and the score's population stability index (default 0.2)",
    )
    command.columns("--ignore", "columns that are expected to move, and never fail")
    _reading_for_a_model(command)


def _explain(command: _Parser) -> None:
    add = command.add_argument
    _model(command)
    _data(command)
    add(
        "--rows",
        type=types.row_ranges,
        metavar="1,5-8",
        help="the rows to explain, counted from 1, or all (default: the first 10)",
    )
    _top(command, "columns and terms")
    add("--class", dest="of_class", metavar="CLASS", help="of several classes, the one to explain")
    _reading_for_a_model(command)


def _model(command: _Parser) -> None:
    command.add_argument("model", metavar="MODEL", help="a saved model")


def _data(command: _Parser, name: str = "data") -> None:
    help = "CSV, TSV, Parquet, JSON Lines or libsvm files, compressed or not; - is standard input"
    command.add_argument(name, nargs="+", action="extend", metavar="DATA", help=help)


def _labels(command: _Parser, *, required: bool) -> None:
    add = command.add_argument
    add("--label", required=required, metavar="COL", help="a name or position: 0 first, -1 last")
    add("--weight", metavar="COL", help="a column of row weights")


def _dividing(command: _Parser, by_help: str) -> None:
    add = command.add_argument
    add("--by", metavar="COL", help=by_help)
    add("--group", metavar="COL", help="a column, such as a user id, within which to measure AUC")


def _saving(command: _Parser) -> None:
    add = command.add_argument
    add("--out", required=True, metavar="MODEL", help="where to save the model")
    _exports(command, "also write {}")
    add(
        "--tag",
        type=types.tag,
        action="append",
        default=[],
        metavar="K=V",
        help="a note to save with the model (may be repeated)",
    )


def _exports(command: _Parser, purpose: str) -> None:
    add = command.add_argument
    add("--onnx", metavar="FILE", help=purpose.format("this ONNX file"))
    add("--native", metavar="FILE", help=purpose.format("this native library (.so)"))
    add(
        "--target",
        choices=("linux-x86_64", "linux-aarch64"),
        help="where the library is to run (default: here)",
    )


def _upstream_rate(command: _Parser, default: float | None = None) -> None:
    command.add_argument(
        "--upstream-negative-rate",
        type=float,
        default=default,
        metavar="SHARE",
        help="the share of negatives that this log has kept, to correct for; 1 for a full log",
    )


def _top(command: _Parser, things: str) -> None:
    help = f"how many {things} to print (default 10)"
    command.add_argument("--top", type=types.whole(1), default=10, metavar="N", help=help)


def _reading_for_a_model(command: _Parser) -> None:
    command.columns("--optional", "columns that may be absent, and are then missing")
    command.columns("--drop", "columns to ignore when matching columns by position")
    _reading(command).add_argument(
        "--keep-empty-rows", action="store_true", help="score rows of bare separators at the end"
    )


def _reading(command: _Parser) -> Any:
    group = command.add_argument_group("reading tables")
    add = group.add_argument
    add("--format", choices=get_args(Format), help="default: by the file's name, or else csv")
    add("--sep", type=types.separator, metavar="TEXT", help="what separates cells; or tab or space")
    add("--skip", type=types.whole(0), metavar="N", help="lines above the table")
    add("--header", action=BooleanOptionalAction, help="whether the first line holds names")
    add("--encoding", type=types.encoding, metavar="NAME", help="default utf-8")
    add("--decimal", choices=(".", ","), metavar="MARK", help=". (default) or ,")
    add("--null", type=types.words, metavar="A,B", help="the words for a missing value")
    add(
        "--first-index",
        type=int,
        choices=(0, 1),
        help="in libsvm text, the index of the first column (default: 0, as in LightGBM)",
    )
    return group


# Each has a module of the same name in `commands`.
_COMMANDS = {
    "train": (_train, "Train a model on a table, check it, and save it."),
    "score": (_score, "Score every row of a table."),
    "convert": (_convert, "Turn a LightGBM, XGBoost or CatBoost file into a model."),
    "export": (_export, "Write a model as ONNX or as a native library, and check that."),
    "verify": (_verify, "Run a model's self-test, and check that every back end agrees on it."),
    "evaluate": (_evaluate, "Measure a model on labelled rows."),
    "refit": (_refit, "Keep a model's trees, and update its regression from new rows."),
    "inspect": (_inspect, "Describe a model, an ONNX file or a native library."),
    "diff": (_diff, "Compare a live model with a candidate, and fail past the limits given."),
    "drift": (_drift, "Compare unlabelled rows with the training rows, and fail past a limit."),
    "explain": (_explain, "Divide rows' scores among their columns, and among the model's terms."),
}
