"""How the vocabulary of a string column spells the categories that were not text in training.

An interval, as from `pandas.cut`, has its usual text: "(0, 1.5]". A number among text, such as the
-1 that fills gaps, is "<number -1>", because LightGBM tells it from the text "-1". To CatBoost
they are one, which a vocabulary says by holding `NUMBERS_AS_TEXT`.
"""

import re

NUMBER_PREFIX = "<number "
NUMBERS_AS_TEXT = f"{NUMBER_PREFIX}as text>"

Bounds = tuple[str, float, float, str]

_NUMBER = r"-?(?:\d{1,30}(?:\.\d+)?(?:e[-+]\d+)?|inf)"
_INTERVAL = re.compile(rf"([(\[])({_NUMBER}), ({_NUMBER})([)\]])")


def number_category(number: float) -> str:
    """One text for equal numbers, such as -1 and -1.0."""
    return f"{NUMBER_PREFIX}{int(number) if number % 1 == 0 else number}>"


def as_plain_text(category: str) -> str:
    """The category, or the digits alone if it stands for a number."""
    return category[len(NUMBER_PREFIX) : -1] if category.startswith(NUMBER_PREFIX) else category


def number_in(text: str) -> float | None:
    """The number that this text spells, exactly if it is whole; None if it spells none."""
    if not re.fullmatch(_NUMBER, text):
        return None
    return int(text) if text.lstrip("-").isdecimal() else float(text)


def bounds_in(text: str) -> Bounds | None:
    """An interval's brackets and ends. pandas writes the same one as "(0, 1]" or "(0.0, 1.0]"."""
    if not (found := _INTERVAL.fullmatch(text)):
        return None
    return found[1], number_in(found[2]) or 0, number_in(found[3]) or 0, found[4]
