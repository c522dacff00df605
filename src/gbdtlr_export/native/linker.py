"""Assembling and linking, with the clang and lld that the `ziglang` package holds."""

import re
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

from gbdtlr_export.errors import GbdtlrError, InputError

HEADER = Path(__file__).with_name("gbdtlr.h")
SHIM = HEADER.with_name("shim.c")


def zig_folder() -> Path:
    spec = find_spec("ziglang")
    if spec is None or spec.origin is None:
        raise InputError(
            "Building a native library needs the ziglang package. Install gbdtlr-export with its "
            "`native` extra."
        )
    return Path(spec.origin).parent


def link(name: str, triple: str, files: dict[str, bytes | bytearray]) -> bytes:
    """A shared library of the shim and these files: objects, assembly, and what that includes."""
    # All models have the same functions. With a version each, two can be linked into one process.
    version = "gbdtlr_" + re.sub(r"[^A-Za-z0-9.]", lambda odd: f"_{ord(odd[0]):x}_", name)
    exports = f"{version} {{ global: gbdtlr_*; local: *; }};"
    files = files | {path.name: path.read_bytes() for path in (HEADER, SHIM)}
    objects = [f"{file[:-2]}.o" for file in files if file.endswith((".c", ".s", ".o"))]
    files |= {"exports": exports.encode(), "libc.s": b""}
    sources = [file for file in files if file.endswith((".c", ".s"))]
    with tempfile.TemporaryDirectory() as folder:
        for file, content in files.items():
            Path(folder, file).write_bytes(content)
        # Without system headers or libraries, nothing of the host can get in.
        headers = ("-ffreestanding", "-nostdinc", "-isystem", zig_folder() / "lib" / "include")
        code = ("-O2", "-fPIC", "-fvisibility=hidden", "-fno-stack-protector")
        code_for = ("-target", triple, "-mno-outline-atomics")
        _zig(folder, "clang", "-c", *headers, *code, *code_for, *sources)
        # An empty stand-in makes the library name libc, so that a loader sets that up first.
        _zig(folder, "ld.lld", "-shared", "--soname=libc.so.6", "libc.o", "-o", "libc.so")
        hardening = ("-z", "now", "-z", "relro", "-z", "noexecstack")
        symbols = ("--version-script=exports", "-Bsymbolic", "--strip-all", "--hash-style=both")
        output = (f"--soname={name}", "-o", "library")
        _zig(folder, "ld.lld", "-shared", *hardening, *symbols, *objects, "libc.so", *output)
        return Path(folder, "library").read_bytes()


def _zig(folder: str, *arguments: str | Path) -> None:
    command = [zig_folder() / ("zig.exe" if sys.platform == "win32" else "zig"), *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise GbdtlrError(f"Building the native library failed:\n{done.stderr}")
