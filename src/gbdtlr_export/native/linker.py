"""Assembling and linking, with the clang and lld that the `ziglang` package holds."""

import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

from gbdtlr_export.errors import GbdtlrError, InputError

HEADER = Path(__file__).with_name("gbdtlr.h")
SHIM = HEADER.with_name("shim.c")

_EXPORTS = b"{ global: gbdtlr_*; local: *; };"


def zig_folder() -> Path:
    spec = find_spec("ziglang")
    if spec is None or spec.origin is None:
        raise InputError(
            "Building a native library needs the ziglang package. Install gbdtlr-export with its "
            "`native` extra."
        )
    return Path(spec.origin).parent


def link(triple: str, files: dict[str, bytes | bytearray]) -> bytes:
    """A shared library of the shim and these files: objects, assembly, and what that includes."""
    files = (
        files | {"exports": _EXPORTS} | {path.name: path.read_bytes() for path in (HEADER, SHIM)}
    )
    sources = [name for name in files if name.endswith((".c", ".s"))]
    objects = [f"{name[:-2]}.o" for name in files if name.endswith((".c", ".s", ".o"))]
    with tempfile.TemporaryDirectory() as folder:
        for name, content in files.items():
            Path(folder, name).write_bytes(content)
        # Without system headers or libraries, nothing of the host can get in.
        headers = ("-ffreestanding", "-nostdinc", "-isystem", zig_folder() / "lib" / "include")
        code = (
            "-O2",
            "-fPIC",
            "-fvisibility=hidden",
            "-fno-stack-protector",
            "-mno-outline-atomics",
        )
        _zig(folder, "clang", "-target", triple, "-c", *headers, *code, *sources)
        hardening = ("-z", "now", "-z", "relro", "-z", "noexecstack")
        symbols = ("--version-script=exports", "-Bsymbolic", "--strip-all", "--hash-style=both")
        _zig(folder, "ld.lld", "-shared", *hardening, *symbols, *objects, "-o", "library")
        return Path(folder, "library").read_bytes()


def _zig(folder: str, *arguments: str | Path) -> None:
    command = [zig_folder() / ("zig.exe" if sys.platform == "win32" else "zig"), *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise GbdtlrError(f"Building the native library failed:\n{done.stderr}")
