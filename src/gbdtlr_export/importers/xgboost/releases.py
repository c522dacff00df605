"""Files that mean one thing to the release of XGBoost that wrote them, and another to others."""

import numpy as np

from gbdtlr_export.importers.refusals import UPGRADE, refusal
from gbdtlr_export.importers.xgboost.document import Document

NEWEST_KNOWN = (3, 4)
# From release 3.2, a base score that is a probability is kept this far from 0 and 1.
BASE_SCORE_MARGIN = 1e-6
TAKE_TODAYS_MEANING = (
    "Train it again. Or, if you want the scores that today's XGBoost gives it, load it with "
    "`xgboost.Booster(model_file=...)` and convert that."
)


def refuse_unknown_release(release: tuple[int, ...], *, is_live: bool) -> None:
    """A fitted object of a later minor release is let through, since `convert` checks it."""
    if release[0] > NEWEST_KNOWN[0]:
        raise refusal(
            f"a model of XGBoost {dotted(release)}, a release that is not known,", UPGRADE
        )
    if release[:2] > NEWEST_KNOWN and not is_live:
        raise refusal(
            f"a file of XGBoost {dotted(release)}, a release that is not known,",
            "Upgrade gbdtlr-export. Or load the file with that XGBoost and convert the object, "
            "which is then checked against it.",
        )


def refuse_old_routing(model: Document) -> None:
    """Before 1.7.3, some codes outside a split's set went to the side of missing values."""
    if model.version < (1, 7, 3) and any(tree.sets for tree in model.trees):
        what = f"the categorical splits of XGBoost {dotted(model.version)}, which later ones route"
        raise refusal(f"{what} differently,", TAKE_TODAYS_MEANING)


def old_scoring(model: Document) -> str | None:
    """The part of a file that today's releases score differently, if it has one."""
    release, base = dotted(model.version), model.base_score
    if model.objective == "binary:logitraw" and model.version < (1, 3, 1):
        return f"'binary:logitraw' of XGBoost {release}, whose base score was a probability"
    is_extreme = np.clip(base, BASE_SCORE_MARGIN, 1 - BASE_SCORE_MARGIN) != base
    if model.objective.endswith(":logistic") and model.version < (3, 2) and is_extreme.any():
        return (
            f"the base score {base[is_extreme][0]:.8g} of XGBoost {release}, which is now clipped"
        )
    return None


def misreading(installed: tuple[int, ...], model: Document) -> str | None:
    """Why the installed release cannot tell what a file's scores are, if it cannot."""
    if old := old_scoring(model):
        return f"The installed XGBoost misreads {old}."
    if model.version < (3, 2) <= installed and model.trees[0].values.ndim == 2:
        cause = "crashes on its vector leaves"
    elif installed < (3, 3) <= model.version and (model.tree_weights != 1).any():
        cause = "is too old to read its dropout weights"
    elif installed < (3, 2) and installed[:2] < model.version[:2]:
        cause = "is too old to read it"
    else:
        return None
    return another_is_needed(installed, model, cause)


def another_is_needed(installed: tuple[int, ...], model: Document, cause: str) -> str:
    wrote = dotted(model.version)
    return (
        f"XGBoost {wrote} wrote this file, and the installed {dotted(installed)} {cause}. "
        f"Check it with XGBoost {wrote}."
    )


def dotted(release: tuple[int, ...]) -> str:
    return ".".join(map(str, release))
