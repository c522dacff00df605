"""docs/format.md is enough: a reader made of that page and the standard library agrees with us."""

import hashlib
import json
import math
import struct
from dataclasses import replace
from functools import partial
from itertools import islice, pairwise

import pytest

import gbdtlr_export as gx
from gbdtlr_export.inputs.encoder import Encoder
from gbdtlr_export.model import reference
from tests.support.exactness import assert_exact
from tests.support.random_models import calibrated, edge_rows, random_booster, random_model

CODES = {"U8": "B", "BOOL": "?", "I32": "i", "I64": "q", "F32": "f", "F64": "d"}
TYPES = {"U8": "uint8", "BOOL": "bool", "I32": "int32", "I64": "int64", "F64": "float64"}
OUTSIDE_THE_ID = ("checksum", "gains", "leaf_counts", "gradient_squares", "section.", "test_")


class Reader:
    def __init__(self, data):
        body = 8 + int.from_bytes(data[:8], "little")
        self.index = json.loads(data[8:body])
        self.header = json.loads(self.index.pop("__metadata__")["gbdtlr"])
        assert self.header["format_version"] == 2
        start, end = (body + at for at in self.index["checksum"]["data_offsets"])
        assert hashlib.sha256(data[:start] + data[end:]).digest() == data[start:end]

        self.model, self.bytes, self.arrays = self.header["model"], {}, {}
        for name, entry in self.index.items():
            self.bytes[name] = data[body:][slice(*entry["data_offsets"])]
            layout = f"<{math.prod(entry['shape'][1:])}{CODES[entry['dtype']]}"
            rows = list(struct.iter_unpack(layout, self.bytes[name]))
            self.arrays[name] = rows if len(entry["shape"]) == 2 else [row[0] for row in rows]

        bounds = pairwise(self.arrays["string_offsets"])
        known = {
            "numeric": (),
            "string": (self.bytes["string_bytes"][start:end].decode() for start, end in bounds),
            "integer": iter(self.arrays["integer_ids"]),
        }
        self.vocabularies = [list(islice(known[kind], n)) for _, kind, n in self.model["columns"]]
        intervals, missing = iter(self.arrays["intervals"]), iter(self.arrays["missing"])
        self.intervals, self.missing = [], []
        for _, rule, size, gaps in self.model["features"]:
            self.intervals.append(list(islice(intervals, size if rule == "intervals" else 0)))
            self.missing.append(list(islice(missing, gaps)))

        self.tables, entries = [], self.model.get("tables", [])
        self.first_part = len(self.model["features"]) - sum(len(entry[0]) for entry in entries)
        features = iter(range(self.first_part, len(self.model["features"])))
        groups, keys, numbers = (
            iter(self.arrays.get(name, ())) for name in ("part_groups", "keys", "key_numbers")
        )
        for are_grouped, size, names in entries:
            parts = []
            for is_grouped, feature in zip(are_grouped, features, strict=False):
                slots = self.model["features"][feature][2] + 2
                parts.append((feature, list(islice(groups, slots) if is_grouped else range(slots))))
            positions = {tuple(islice(keys, len(parts))): at for at in range(size)}
            rows = [list(islice(numbers, len(names))) for _ in range(size + 1)]
            self.tables.append((parts, positions, rows))

        if "leaf_values" in self.arrays:
            outputs = len(self.arrays["weights"][0])
            for value, own in zip(
                self.arrays["leaf_values"], self.arrays["leaf_outputs"], strict=True
            ):
                row = [value if output == own else 0.0 for output in range(outputs)]
                self.arrays["weights"].append(row)
                self.bytes["weights"] += struct.pack(f"<{outputs}d", *row)
            self.index["weights"]["shape"][0] = len(self.arrays["weights"])
            del self.index["leaf_values"], self.index["leaf_outputs"]

    def id(self):
        names = sorted(name for name in self.index if not name.startswith(OUTSIDE_THE_ID))
        shapes = {n: [TYPES[self.index[n]["dtype"]], *self.index[n]["shape"]] for n in names}
        text = json.dumps([self.model, shapes], sort_keys=True, separators=(",", ":"))
        return hashlib.sha256(text.encode() + b"".join(map(self.bytes.get, names))).hexdigest()

    def encode(self, record):
        for (name, kind, _), known in zip(self.model["columns"], self.vocabularies, strict=True):
            value = record[name]
            if value is None or kind == "numeric":
                yield math.nan if value is None else value
            else:
                yield known.index(value) if value in known else -1

    def read(self, feature, row):
        """A number (None if missing), or a slot."""
        column, rule, size, _ = self.model["features"][feature]
        x = row[column]
        if math.isnan(x) or any(low <= x <= high for low, high in self.missing[feature]):
            return None if rule == "number" else size + 1
        if rule == "intervals":
            spans = enumerate(self.intervals[feature])
            return next((slot for slot, (low, high) in spans if low <= x <= high), size)
        return x if rule == "number" else int(x) if x >= 0 else size

    def goes_left(self, split, row):
        arrays = self.arrays
        _, rule, size, _ = self.model["features"][arrays["feature"][split]]
        x = self.read(arrays["feature"][split], row)
        if rule == "number":
            return arrays["missing_left"][split] if x is None else x <= arrays["threshold"][split]
        if x >= size:
            return arrays["unseen_left" if x == size else "missing_left"][split]
        return x in arrays["members"][slice(*arrays["member_offsets"][split : split + 2])]

    def extend(self, row):
        row = list(row)
        for parts, positions, numbers in self.tables:
            key = tuple(digits[self.read(feature, row)] for feature, digits in parts)
            position = positions.get(key, -1)
            row += [position, *numbers[position]]
        return row

    def addends(self, row):
        """Each row of `weights` that applies, and its factor."""
        arrays, features, row = self.arrays, self.model["features"], self.extend(row)
        terms = [(0, 1)]
        for tree, (start, end) in enumerate(pairwise(arrays["split_offsets"])):
            node = start if start < end else -1 - (start + tree)
            while node >= 0:
                node = arrays["left" if self.goes_left(node, row) else "right"][node]
            terms.append((1 + (-1 - node), 1))
        place = 1 + len(arrays["leaf_ids"])
        for feature in range(self.first_part - self.model["category_terms"], self.first_part):
            terms.append((place + self.read(feature, row), 1))
            place += features[feature][2] + 2
        for column, ranges in zip(self.model["numeric_terms"], arrays["term_ranges"], strict=True):
            x, (low, high, center, scale) = row[column], ranges
            factor = (min(max(x, low), high) - center) / scale
            terms.append((place + 1, 1) if math.isnan(x) else (place, factor))
            place += 2
        return terms

    def raw(self, row):
        terms, outputs = self.addends(row), zip(*self.arrays["weights"], strict=True)
        return [sum(weights[at] * factor for at, factor in terms) for weights in outputs]

    def calibrated(self, row):
        method, link, in_float32, calibrators = self.model["calibration"]
        arrays, addends, found = self.arrays, iter(self.addends(row)[1:]), []
        points = iter(arrays["curve_points"])

        def rounded(x):
            return struct.unpack("f", struct.pack("f", x))[0] if in_float32 else x

        for at, (trees, sizes) in enumerate(calibrators):
            z = arrays["calibrator_biases"][at]
            for place, factor in islice(addends, trees if len(calibrators) > 1 else None):
                pairs = zip(z, arrays["weights"][place], strict=True)
                z = [rounded(total + weight * factor) for total, weight in pairs]
            z = [x / arrays["calibrator_divisors"][at] for x in z]
            if link == "sigmoid":
                z = [rounded(1 / rounded(1 + rounded(math.exp(-x)))) for x in z]
            elif link == "softmax":
                powers = [rounded(math.exp(rounded(x - max(z)))) for x in z]
                z = [rounded(power / rounded(sum(powers))) for power in powers]
            curves = [list(islice(points, size)) for size in sizes]
            values = list(map(partial(on_curve, method), curves, z))
            if len(values) > 1:
                values = [v / sum(values) if any(values) else 1 / len(values) for v in values]
            found.append(values)
        return [sum(values) / len(found) for values in zip(*found, strict=True)]

    def predict(self, row):
        if self.model["link"] == "calibrated":
            return self.calibrated(row)
        z = [self.arrays["link_scale"][0] * raw for raw in self.raw(row)]
        link = {
            "identity": lambda x: x,
            "sigmoid": lambda x: 1 / (1 + math.exp(-x)),
            "softmax": lambda x: math.exp(x) / sum(map(math.exp, z)),
            "exp": math.exp,
        }[self.model["link"]]
        return list(map(link, z))


def on_curve(method, points, response):
    if method == "sigmoid":
        return 1 / (1 + math.exp(points[0][0] * response + points[0][1]))
    for (x, y), (next_x, next_y) in pairwise(points):
        if response < next_x:
            return y + (next_y - y) / (next_x - x) * max(response - x, 0)
    return points[-1][1]


@pytest.mark.parametrize(
    ("make", "link", "outputs", "tables"),
    [
        (random_model, "sigmoid", 1, True),
        (random_model, "softmax", 3, True),
        (random_model, "exp", 1, False),
        (random_model, "identity", 2, False),
        (random_booster, "softmax", 4, False),
    ],
)
def test_an_independent_reader_gets_the_same_id_and_scores(tmp_path, make, link, outputs, tables):
    model = make(len(link), trees=20, leaves=8, link=link, outputs=outputs, tables=tables)
    assert_the_reader_agrees(replace(model, link_scale=1.5, sections={"counts": [1, 2]}), tmp_path)


def test_it_reads_calibrations_too(tmp_path):
    bare = random_model(0, terms=False, tables=False)
    for model in (
        calibrated(random_model(0, tables=False), "sigmoid"),
        calibrated(bare, link="sigmoid", in_float32=True),
        calibrated(random_booster(0, tables=False), link="softmax", count=2, in_float32=True),
    ):
        assert_the_reader_agrees(model, tmp_path)


def assert_the_reader_agrees(model, tmp_path):
    gx.save(model, tmp_path / "m")
    reader = Reader((tmp_path / "m").read_bytes())
    assert reader.id() == reader.header["id"] == model.id

    rows = edge_rows(model, 200)
    columns = Encoder(model.schema).decode(rows)
    records = [{name: values[at] for name, values in columns.items()} for at in range(len(rows))]
    scores = [reader.predict(list(reader.encode(record))) for record in records]
    assert_exact(scores, reference.predict(model, rows))

    stored = reader.arrays
    assert_exact(list(map(reader.raw, stored["test_rows"])), stored["test_raw"])
    assert_exact(list(map(reader.predict, stored["test_rows"])), stored["test_prediction"], 1e-6)
