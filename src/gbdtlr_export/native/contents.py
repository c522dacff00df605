"""What goes into a library: the kernels, and `gbdtlr_image` as `shim.c` declares it."""

import hashlib
from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np

from gbdtlr_export.errors import UnsupportedError
from gbdtlr_export.inputs.compiled.hash_maps import KINDS, build_vocabularies
from gbdtlr_export.inputs.encoder import Encoder
from gbdtlr_export.jit.ahead_of_time import object_code
from gbdtlr_export.measures.tolerances import SCORER_TOLERANCE
from gbdtlr_export.model import Model, reference
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.model.export_form import ExportForm
from gbdtlr_export.model.landmarks import self_test_rows
from gbdtlr_export.model.pruning import noticed_categories, pruned
from gbdtlr_export.native import entry_point, interface
from gbdtlr_export.native.image import BLOB_FILE, Image, Symbol, Word
from gbdtlr_export.native.linker import link
from gbdtlr_export.native.platforms import Platform
from gbdtlr_export.native.seal import sealed
from gbdtlr_export.native.workspace import new_workspace
from gbdtlr_export.scoring.kernels.dispatch import kernels_for
from gbdtlr_export.scoring.program.jobs import Job, new_block_job, new_row_job
from gbdtlr_export.scoring.program_builder import ProgramBuilder

# Code reaches data within 2 GB of itself, and Java reads no larger file into an array.
_MOST_DATA_BYTES = 2**31 - 2**26

_LINK_ROUNDING = 1e-15


def build_library(form: ExportForm, platform: Platform, name: str) -> bytes:
    """The whole file, with its seal. Programs that link to it will look for a file of this name."""
    model, description = form
    if odd := [column for column in model.feature_names if "\0" in column]:
        raise UnsupportedError(
            f"C cannot spell the column name {odd[0]!r}. Rename it, or use ONNX."
        )
    image, files = Image(), dict[str, bytes | bytearray]()
    maps = build_vocabularies(model.schema, noticed_categories(model))
    programs = ProgramBuilder.of_model(pruned(model))
    kernel_sets: list[Word] = []
    for target, processor in platform.processors.items():
        bits = 8 * target.vector_bytes
        run, for_rows, for_blocks = (Symbol(f"{name}_{bits}") for name in ("run", "rows", "blocks"))
        functions = [(entry_point.run, entry_point.ARGUMENTS)]
        functions += [(kernel.function, kernel.arguments) for kernel in kernels_for(target)]
        for symbol, function in zip((run, for_rows, for_blocks), functions, strict=True):
            files[f"{symbol.name}.o"] = object_code(*function, symbol.name, processor)
        program = programs.program_for(target)[0]
        job = Job(new_row_job(program), for_rows, new_block_job(program), for_blocks)
        workspace = new_workspace(model, maps, job, is_sparse="sparse" in description)
        template = image.template(workspace, constants=(program, maps))
        kernel_sets += (image.text(target.name), bits, run.name, *template)

    faults = [word for status, words in interface.FAULTS for word in (status, image.text(words))]
    words = [
        *_model_words(image, model, description["model_id"]),
        *(len(platform.processors), image.words(kernel_sets), image.words(faults)),
        *_self_test_words(image, model),
    ]
    if len(image.blob) > _MOST_DATA_BYTES:
        raise UnsupportedError(
            "The library is past its limit of 2 GB. Use Scorer, or fewer leaves."
        )
    files[BLOB_FILE] = image.blob
    stamp = hashlib.sha256(b"".join(files.values())).digest()
    root = image.words([*words, int.from_bytes(stamp[:7])])
    files["image.s"] = image.assembly("gbdtlr_image", root).encode()
    description = {"abi": interface.ABI, "target": platform.name} | description
    return sealed(link(name, platform.triple, files), description)


def _model_words(image: Image, model: Model, model_id: str) -> list[Word]:
    """A `gbdtlr_model`."""
    columns, classes = model.schema.columns, model.classes or ()
    fields = [word for each in columns for word in (image.text(each.name), KINDS[each.kind])]
    labels = [image.text(str(label)) for label in classes]
    return [
        *(image.text(model_id), image.text(model.link), model.outputs),
        *(len(columns), image.words(fields), len(classes), image.words(labels)),
    ]


def _self_test_words(image: Image, model: Model) -> list[Word]:
    """The expected scores are the reference evaluator's, so the test does not rest on a kernel."""
    rows = _steady(model, self_test_rows(model) + 0.0)
    columns = [values.tolist() for values in Encoder(model.schema).decode(rows).values()]
    values = (value for record in zip(*columns, strict=True) for value in record)
    records = [word for value in values for word in _value_words(image, value)]
    raw = reference.predict_raw(model, rows)
    prediction = reference.predict(model, rows, raw)
    return [len(rows), image.words(records), image.array(prediction), image.array(raw)]


def _steady(model: Model, rows: Array) -> Array:
    """Leave out rows where a curve is so steep that the last bit of NumPy's `exp` would show."""
    calibration = model.calibration
    if not calibration or calibration.link == "identity" or calibration.in_float32:
        return rows
    responses = reference.responses(model, calibration, rows)
    expected, sway = reference.calibrated(calibration, responses), np.zeros(len(rows))
    for output, nudge in product(range(model.outputs), (-_LINK_ROUNDING, _LINK_ROUNDING)):
        nudged = responses.copy()
        nudged[..., output] *= 1 + nudge
        sway += np.abs(reference.calibrated(calibration, nudged) - expected).max(axis=1)
    return rows[sway <= max(SCORER_TOLERANCE / 2, sway.min())]


def _value_words(image: Image, value: Any) -> Iterator[Word]:
    """A `gbdtlr_value`."""
    if isinstance(value, str):
        yield from (interface.TEXT | len(value.encode()) << 32, image.text(value))
    elif isinstance(value, float):
        yield from (interface.FLOAT64, int(np.float64(value).view(np.int64)))
    else:
        yield from (interface.MISSING_VALUE, 0) if value is None else (interface.INT64, value)
