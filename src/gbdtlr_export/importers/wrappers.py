"""scikit-learn's wrappers, which predict what the estimator inside them does."""

from typing import Any

from gbdtlr_export.errors import InputError


def ancestry_of(source: Any) -> dict[str, str]:
    """The package of each class that an object is an instance of, by the class's name."""
    return {kind.__name__: kind.__module__.partition(".")[0] for kind in type(source).__mro__}


def unwrapped(source: Any) -> Any:
    """What is inside any nest of searches, `FrozenEstimator`s and pipelines of one step."""
    ancestry = ancestry_of(source)
    if "FrozenEstimator" in ancestry:
        return unwrapped(source.estimator)
    if "BaseSearchCV" in ancestry:
        if not source.refit:
            raise InputError(
                f"This {type(source).__name__} has refit=False, so it holds no fitted model. Fit "
                "an estimator with its `best_params_` and convert that, or search with refit=True."
            )
        return unwrapped(require_fitted(source).best_estimator_)
    if is_pipeline(source) and len(source.steps) == 1:
        return unwrapped(source[0])
    return source


def last_step(source: Any) -> Any:
    """The estimator that makes the predictions of any nest of wrappers and pipelines."""
    source = unwrapped(source)
    return last_step(source[-1]) if is_pipeline(source) else source


def is_gbdtlr(source: Any) -> bool:
    """Told by name, since the class is slow to import and belongs to a later layer."""
    return ancestry_of(source).get("GBDTLRClassifier") == "gbdtlr_export"


def is_pipeline(source: Any) -> bool:
    """A subclass does not count, since it may transform or predict in its own way."""
    return (type(source).__module__, type(source).__name__) == ("sklearn.pipeline", "Pipeline")


def require_fitted(source: Any) -> Any:
    if hasattr(source, "fit"):  # A bare booster is always fitted.
        from sklearn.exceptions import NotFittedError
        from sklearn.utils.validation import check_is_fitted

        try:
            check_is_fitted(source)
        except NotFittedError:
            raise InputError(f"This {type(source).__name__} is not fitted. Call `fit`.") from None
    return source
