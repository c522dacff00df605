"""`convert` and `verify`: from any source to a checked model."""

from typing import Any

from gbdtlr_export.importers import (
    Example,
    adopt,
    adopt_as_converted,
    is_gbdtlr,
    refuse_missing,
    unwrapped,
)
from gbdtlr_export.model import Link, Model, Schema, require_model
from gbdtlr_export.parity import (
    LibraryOracle,
    Oracle,
    ParityReport,
    check_example,
    check_routing,
    compare,
)
from gbdtlr_export.profiles.examples import with_example_profile


def convert(
    source: Any,
    *,
    example: Any = None,
    link: Link | None = None,
    missing: float | None = None,
    check: bool = True,
) -> Model:
    """Make an immutable model that predicts what `source` does, and no longer needs its library.

    Parameters
    ----------
    source
        A fitted `GBDTLRClassifier`, or trees from LightGBM, XGBoost, CatBoost or scikit-learn:
        alone, or in a `Pipeline`, a search or a calibrated classifier. Or a model file's path.
    example
        Rows in the form used in training, for what the source does not record: column names,
        which columns hold categories, or that it was trained sparse, on integers or on float32.
        CatBoost's categories need the whole training table.
        From 100 rows up, they also give the model a profile for `drift`.
    link
        For a custom objective, what follows the sum of the leaves. The default is nothing.
    missing
        The number that XGBoost was told means missing, which a booster or a file does not record.
    check
        Whether to send probe rows through a source that is not a file, and compare the leaves.
        A pipeline gets the example's rows too.

    Raises
    ------
    UnsupportedError
        If the source cannot be reproduced exactly.
    ParityError
        If the check finds a difference.
    """
    model: Model
    if hasattr(example, "read_all"):  # an Arrow stream, which is needed twice
        example = example.read_all()
    if is_gbdtlr(estimator := unwrapped(source)) and link is None:
        model = estimator.to_model()
        oracle = _estimator_oracle(estimator, model, missing)
    else:
        adopted = adopt(source, example=example, link=link, missing=missing)
        model, oracle = adopted.to_model(), LibraryOracle(adopted, source)
        check = check and adopted.is_live
    if check:
        check_routing(model, oracle)
    rows = example.rows if isinstance(example, Example) else example
    if check and "pipeline" in model.metadata and rows is not None:
        check_example(model, oracle, rows)
    return with_example_profile(model, rows)


def verify(
    model: Model, source: Any, X: Any = None, *, exported: Any = None, missing: float | None = None
) -> ParityReport:
    """Compare `Scorer` and ONNX with the source itself. A mismatch is a report, not an exception.

    Parameters
    ----------
    source
        Anything that `convert` takes. A file's library must be installed.
    X
        Rows to try besides those that are made from the trees, which reach every leaf. The
        library gets them untouched, so they must be in a form that it takes.
    exported
        What to check in place of freshly built graphs: an ONNX graph (the proto, its path or a
        session), the path of a native library, which is loaded and run, or a list of those.
    missing
        As for `convert`. For a booster or a file, the default is what the model was converted with.
    """
    require_model(model)
    if is_gbdtlr(estimator := unwrapped(source)):
        oracle = _estimator_oracle(estimator, estimator.to_model(), missing)
    else:
        adopted = adopt_as_converted(source, model, missing)
        oracle = LibraryOracle(adopted, source)
        if cause := adopted.misreading():
            return ParityReport(oracle.name, unchecked=(cause,))
    if problem := _other_columns(model.schema, oracle.schema):
        return ParityReport(oracle.name, problems=(problem,))
    return compare(model, oracle, X, exported)


def _estimator_oracle(estimator: Any, model: Model, missing: float | None) -> Oracle:
    from gbdtlr_export.parity.classifier_oracle import ClassifierOracle  # loads scikit-learn

    refuse_missing(missing)
    return ClassifierOracle(estimator, model)


def _other_columns(ours: Schema, theirs: Schema) -> str | None:
    if len(ours.columns) != len(theirs.columns):
        return f"The source has {len(theirs.columns)} columns, and the model {len(ours.columns)}."
    for at, (our, their) in enumerate(zip(ours.columns, theirs.columns, strict=True)):
        if (our.name, our.kind) != (their.name, their.kind):
            return (
                f"Column {at} is {their.name!r} ({their.kind}) in the source, and "
                f"{our.name!r} ({our.kind}) in the model."
            )
    return None
