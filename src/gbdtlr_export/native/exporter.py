"""`to_native`: checks the options, and writes a library and its header."""

from pathlib import Path

from gbdtlr_export.errors import InputError
from gbdtlr_export.files import StrPath, replacing
from gbdtlr_export.model import Model, require_model
from gbdtlr_export.model.export_form import export_form
from gbdtlr_export.native.contents import build_library
from gbdtlr_export.native.linker import HEADER, zig_folder
from gbdtlr_export.native.platforms import Platform, platform_named

_HEADER_START = b"/* gbdtlr-export:"


def to_native(
    model: Model, path: StrPath, *, target: str | None = None, sparse: bool = False
) -> None:
    """Write a shared library that scores raw values without Python, and its C header beside it.

    The header has the library's name, with the suffix `.h`. The first call for a target compiles
    the kernels, for about half a minute; later ones, for any model, take a second or so.

    Parameters
    ----------
    target
        "linux-x86_64" or "linux-aarch64", whatever the host. By default, the host's own.
    sparse
        Whether the fields are only the columns that the model uses, and records are sparse rows,
        which leave entries out. Past 1,000,000 columns that is always so.
    """
    require_model(model)
    platform = platform_named(target)
    zig_folder()
    with replacing(header_path(path)) as header, replacing(path) as library:
        write_library(model, platform, Path(path).name, library, header, sparse=sparse)


def write_library(
    model: Model, platform: Platform, name: str, library: Path, header: Path, *, sparse: bool
) -> None:
    library.write_bytes(build_library(export_form(model, sparse), platform, name))
    header.write_bytes(HEADER.read_bytes())


def header_path(library: StrPath) -> Path:
    """Where a library's header goes. The user did not name that file, so it must not be theirs."""
    if not Path(library).name or Path(library).suffix == ".h":
        raise InputError(f"Cannot write a library to '{library}'. Give a name such as ctr.so.")
    header = Path(library).with_suffix(".h")
    if header.is_file() and not header.read_bytes().startswith(_HEADER_START):
        raise InputError(
            f"Cannot write the library's header: {header} is some other file. Move it, or give "
            "the library another name."
        )
    return header
