"""Reads a printed conjunction as docs/reasons.md defines it, knowing nothing of how it was made."""

import ast
import operator
import re

import numpy as np

from gbdtlr_export.inputs.encoder import Encoder

TOKEN = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|[(){},]|[^\s(){},]+""")
ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def holds(text, columns, known=None):
    """Which rows of `columns`, a mapping of raw values, the conjunction is true of.

    `known` gives the training categories of the columns that have any.
    """
    reader = _Reader(TOKEN.findall(text), columns, known or {})
    truth = reader.joined("and", np.all)
    assert not reader.tokens, text
    return truth


def known_categories(model):
    known = {c.name: set(c.vocabulary) for c in model.schema.columns if c.kind != "numeric"}
    for feature in model.forest.features:
        if feature.rule == "intervals":
            codes = np.append(feature.typical_values(), feature.missing.round())
            known[model.feature_names[feature.column]] = set(codes.tolist())
    for start, table in zip(model.table_columns, model.tables, strict=False):
        known[model.extended_names[start]] = set(range(table.size))
    return known


def shown_columns(model, rows):
    """The raw columns of encoded rows, and the derived ones under their names."""
    derived = list(zip(model.extended_names, model.extend(rows).T, strict=True))[rows.shape[1] :]
    return Encoder(model.schema).decode(rows) | dict(derived)


def unquoted(token):
    return ast.literal_eval(token) if token[0] in "'\"" else token


class _Reader:
    def __init__(self, tokens, columns, known):
        self.tokens, self.columns, self.known = tokens, columns, known

    def skip(self, *words):
        found = tuple(self.tokens[: len(words)]) == words
        del self.tokens[: len(words) * found]
        return found

    def joined(self, word, combine):
        parts = [self.condition()]
        while self.skip(word):
            parts.append(self.condition())
        return combine(parts, axis=0)

    def condition(self):
        if self.skip("("):
            truth = self.joined("or", np.any)
            assert self.skip(")")
            return truth
        first = self.tokens.pop(0)
        if first in ("always", "never"):
            return np.full(len(next(iter(self.columns.values()))), first == "always")
        if first[0] in "-0123456789":
            order = ORDERS[self.tokens.pop(0)]
            return order(float(first), self.numbers(self.tokens[0])) & self.condition()
        if self.tokens[0] in ORDERS:
            return ORDERS[self.tokens.pop(0)](self.numbers(first), float(self.tokens.pop(0)))

        if self.skip("is"):
            negated, items = self.skip("not"), [f"<{self.tokens.pop(0)}>"]
        elif (negated := self.skip("!=")) or self.skip("="):
            items = [self.tokens.pop(0)]
        else:
            negated = self.skip("not")
            assert self.skip("in", "{")
            end = self.tokens.index("}")
            assert set(self.tokens[1:end:2]) <= {","}
            items, self.tokens = self.tokens[:end:2], self.tokens[end + 1 :]
        return self.among(unquoted(first), items) != negated

    def numbers(self, token):
        return np.asarray(self.columns[unquoted(token)], float)

    def among(self, name, items):
        listed = {unquoted(item) for item in items if item not in ("<missing>", "<unseen>")}

        def is_listed(value):
            if value is None or value != value:
                return "<missing>" in items
            if name in self.known and value not in self.known[name]:
                return "<unseen>" in items
            return value in map(float, listed) if isinstance(value, float) else str(value) in listed

        return np.array([is_listed(value) for value in self.columns[name].tolist()])
