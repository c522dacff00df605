"""Saving and loading models."""

from collections.abc import Mapping
from dataclasses import replace

from gbdtlr_export.artifact.container import pack, unpack
from gbdtlr_export.artifact.contents import from_contents, to_contents
from gbdtlr_export.artifact.migration import migrated
from gbdtlr_export.artifact.self_test import SelfTest
from gbdtlr_export.errors import InputError, ModelError
from gbdtlr_export.files import StrPath, is_irregular, replacing
from gbdtlr_export.model import Model, require_model
from gbdtlr_export.model.checks import require
from gbdtlr_export.model.garbage import collector_paused


@collector_paused()
def save(model: Model, path: StrPath, *, tags: Mapping[str, str] | None = None) -> None:
    """Write a model to one file, by convention `*.gbdtlr`.

    The file appears whole or not at all, so it may replace one that a service is following.

    Parameters
    ----------
    tags
        Your own labels, added to the file's `metadata["tags"]`. They do not change the id.
    """
    require_model(model)
    if tags:
        merged = {**model.metadata.get("tags", {}), **tags}
        model = replace(model, metadata=model.metadata | {"tags": merged})
    with replacing(path) as draft:
        header, arrays = to_contents(model)
        draft.write_bytes(pack(header, arrays | SelfTest.of(model)._asdict()))


def load(path: StrPath) -> Model:
    """Read a model that `save` wrote. The file is data only: nothing in it is run.

    Raises
    ------
    GbdtlrError
        If the file is absent, foreign, damaged, past a limit, or of a newer format.
    """
    return _read(path)[0]


def load_and_test(path: StrPath) -> tuple[Model, bool]:
    """The model in this file, and whether it gives the scores that were saved with it."""
    model, self_test = _read(path)
    return model, self_test.passes(model)


@collector_paused()
def _read(path: StrPath) -> tuple[Model, SelfTest]:
    try:
        if is_irregular(path):
            raise ModelError("It is not a regular file. Give the name of a saved model.")
        with open(path, "rb") as file:
            header, arrays = unpack(file)
        version = header.pop("format_version")
        model = migrated(from_contents(header, arrays), version)
        self_test = SelfTest.take_from(arrays, model)
        require(not arrays, f"it has the unknown array {min(arrays, default='')[:50]!r}")
    except OSError as error:
        raise InputError(f"Cannot load {path}: {error.strerror}. Check the path.") from error
    except ModelError as error:
        raise ModelError(f"Cannot load {path}. {error}") from error
    return model, self_test
