"""For `GBDTLRClassifier.from_fitted`: settling which column of the regression is which."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from numbers import Integral
from typing import Any

import numpy as np

from gbdtlr_export.errors import InputError, listed
from gbdtlr_export.profiles.examples import ExampleRows
from gbdtlr_export.training.adoption import layouts
from gbdtlr_export.training.adoption.candidates import PLACE_NUMBERS, Candidate, Numbers, Parts
from gbdtlr_export.training.adoption.evidence import Evidence
from gbdtlr_export.training.adoption.layouts import Layout
from gbdtlr_export.training.linear.design import Design

_Declared = Callable[[Numbers], Layout]

_GIVE_SCORES = "Pass some rows as `example`, and your own probabilities for them as `scores`."
_DECLARE = (
    "If leaves lie at tree * num_leaves + leaf + shift, you can say so with `num_leaves` and "
    "`shift`. For any other order, pass `encoder`."
)


def declared_layout(parts: Parts, encoder: Any, stride: int | None, shift: int) -> _Declared | None:
    if not (isinstance(shift, Integral) and isinstance(stride, Integral | None)):
        raise InputError(f"num_leaves is {stride!r} and shift is {shift!r}. Give whole numbers.")
    if encoder is not None:
        if shift:
            raise InputError("`encoder` and `shift` declare different layouts. Pass only one.")
        return lambda _: layouts.of_encoder(encoder, parts.leaves, parts.best_tree_count)
    if stride or shift:
        return lambda numbers: layouts.strided(parts.leaves, stride or parts.stride(numbers), shift)
    return None


def design_without_scores(parts: Parts, declared: _Declared | None, numbers: Numbers) -> Design:
    if declared:
        found = [parts.fit(declared(numbers), numbers)]
        with suppress(InputError):  # names that say nothing about leaves
            found.append(parts.fit(layouts.of_names(parts.numbers_in_names(numbers)), numbers))
    elif pairs := parts.numbers_in_names(numbers):
        found = [parts.fit(layouts.of_names(pairs), numbers)]
        found += parts.fitting(layouts.rival_readings(pairs), numbers)
    elif parts.own_encoder is not None:
        found = [parts.fit(layouts.of_encoder(parts.own_encoder, parts.leaves), numbers)]
    else:
        fitting = parts.fitting(parts.common_layouts(numbers), numbers)
        found = list(filter(parts.is_shown_by_gaps, fitting))
    if not found:
        raise InputError(
            f"Cannot tell which column of the regression is which leaf. {_GIVE_SCORES} {_DECLARE} "
            f"{PLACE_NUMBERS}"
        )
    if scaled := parts.seemingly_scaled(numbers):
        raise InputError(
            f"The regression seems to have been trained on scaled values of {listed(scaled, repr)}"
            f", and so cannot be adopted. If they were not scaled, show it: {_GIVE_SCORES}"
        )
    return _only(parts.distinct(found), _GIVE_SCORES)


def _placings(parts: Parts, side: str | None, columns: Sequence[str | int] | None) -> list[Numbers]:
    """Everywhere that the original columns may stand."""
    if side is not None or parts.numbers(None, None):
        return [parts.numbers(side, columns)]
    either = [parts.numbers(each, columns) for each in ("before", "after")]
    return either if columns is not None else [{}, *either]


def design_by_scores(
    parts: Parts, declared: _Declared | None, side: str | None, columns: Any, evidence: Evidence
) -> Design:
    placings = _placings(parts, side, columns)
    common = [c for each in placings for c in parts.fitting(parts.common_layouts(each), each)]
    tried = _declared_candidates(parts, declared, placings) if declared else common
    if agreeing := [each for each in tried if evidence.agrees_with(each.design)]:
        advice = "Pass more rows, which differ, as `example`, with their `scores`."
        if not (declared or evidence.is_varied):
            raise InputError(f"These scores are too few to show the regression's layout. {advice}")
        return _only(parts.distinct(agreeing), advice)

    hint = next(
        (f"They agree with {c.description}." for c in common if evidence.agrees_with(c.design)),
        "Check that they are this regression's uncorrected probabilities for these rows, and that "
        f"it was given any original columns unscaled, with 0 for missing. {PLACE_NUMBERS}",
    )
    if not declared:
        raise InputError(f"No common layout gives these `scores`. {_DECLARE} {hint}")
    gap = min(evidence.error(each.design) for each in tried)
    raise InputError(f"`scores` contradict {tried[0].description}, by up to {gap:.2g}. {hint}")


def _declared_candidates(
    parts: Parts, declared: _Declared, placings: list[Numbers]
) -> list[Candidate]:
    """The declared layout with each placing that fits. If none does, the first one's error."""
    found = []
    for numbers in placings:
        with suppress(InputError):
            found.append(parts.fit(declared(numbers), numbers))
    return found or [parts.fit(declared(placings[0]), placings[0])]


def centred_on(design: Design, example: ExampleRows) -> Design:
    """The example's rows stand in for the training rows, as what the terms are centred on."""
    for rows in example.runs() if design.terms.size else ():
        design = design.counted(rows, np.ones(len(rows)))
    return design


def _only(candidates: list[Candidate], advice: str) -> Design:
    if len(candidates) > 1:
        first, second = (each.description for each in candidates[:2])
        raise InputError(
            f"The regression's columns may follow {first}, or {second}, and those give different "
            f"scores. {advice}"
        )
    return candidates[0].design
