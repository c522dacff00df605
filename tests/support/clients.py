"""Building the clients in other languages, and fetching other ONNX Runtime releases."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from tests.support.external import require_installed

RUNTIMES = Path(__file__).parents[2] / "runtimes"
CACHE = RUNTIMES / ".cache"

_GO_RELEASE = "1.31.1"  # the release whose C header onnxruntime_go 1.38 carries


@dataclass(frozen=True)
class Client:
    """The commands that score JSON Lines, run the client's own tests, and time it."""

    folder: Path
    score: tuple
    test: tuple = ()
    latency: tuple = ()
    environment: dict = field(default_factory=dict)

    def run(self, *command, stdin="", **environment):
        return _run(command, self.folder, self.environment | environment, stdin)


@cache
def client(name):
    """A client that is ready to run. "web" is Node on WebAssembly, and "purego" Go without cgo."""
    builders = {"java": _java, "go": _go, "purego": _purego, "node": _node, "web": _web}
    return (builders | {"rust": _rust, "cpp": _cpp})[name]()


@cache
def onnxruntime_release(release):
    """The Python of an environment with this release of ONNX Runtime."""
    home = CACHE / f"onnxruntime-{release}-python-{sys.version_info.minor}"
    python = home / "bin" / "python"
    if not (home / "ready").exists():
        is_old = release.startswith("1.17")  # built for NumPy 1, and Python 3.12 at most
        base = sys.executable
        if is_old and sys.version_info >= (3, 13):
            base = shutil.which("python3.12") or _need("python3.11")
        _build([base, "-m", "venv", "--clear", home])
        wanted = "onnxruntime" if release == "newest" else f"onnxruntime=={release}"
        _build([python, "-m", "pip", "install", "--no-compile", wanted, *["numpy<2"] * is_old])
        (home / "ready").touch()
    return python


def json_lines(columns):
    """Columns of raw values as JSON Lines, with null for NaN and 1e999 for infinity."""

    def cell(value):
        if isinstance(value, float) and abs(value) == float("inf"):
            return "1e999" if value > 0 else "-1e999"
        return json.dumps(None if value != value else value, ensure_ascii=False)

    names = [cell(name) for name in columns]
    rows = zip(*(values.tolist() for values in columns.values()), strict=True)
    fields = (map("{}: {}".format, names, map(cell, row)) for row in rows)
    return "".join("{" + ", ".join(record) + "}\n" for record in fields)


def _java():
    java, maven, folder = _need("java"), _need("mvn"), RUNTIMES / "java"
    _build([maven, "--batch-mode", "--quiet", "package", "-DskipTests"], folder)
    classes = os.pathsep.join(("target/gbdtlr.jar", "target/test-classes"))
    return Client(
        folder,
        score=(java, "-jar", "target/gbdtlr.jar"),
        test=(maven, "--batch-mode", "test"),
        latency=(java, "-cp", classes, "gbdtlr.Latency"),
    )


def _go():
    go, folder = _need("go"), RUNTIMES / "go"
    home = onnxruntime_release(_GO_RELEASE).parents[1]
    library = next(home.glob("lib/*/site-packages/onnxruntime/capi/libonnxruntime.*"))
    _build([go, "build", "-buildvcs=false", "-o", f"{CACHE / 'go'}/", "./cmd/..."], folder)
    return Client(
        folder,
        score=(CACHE / "go" / "gbdtlr-score",),
        # Growth is measured without the race detector, in the build without cgo.
        test=(go, "test", "-race", "-count=1", "-v", "-skip=AThousandReloads", "."),
        latency=(CACHE / "go" / "gbdtlr-latency",),
        environment={"ONNXRUNTIME_LIBRARY": library},
    )


def _purego():
    go, folder, built = _need("go"), RUNTIMES / "go", CACHE / "purego"
    environment = {"CGO_ENABLED": "0"}
    _build([go, "build", "-buildvcs=false", "-o", f"{built}/", "./cmd/..."], folder, environment)
    return Client(
        folder,
        score=(built / "gbdtlr-score",),
        test=(go, "test", "-count=1", "-v", "-skip=ToTheOther", "."),
        latency=(built / "gbdtlr-latency",),
        environment=environment,
    )


def _rust():
    cargo, folder = _need("cargo"), RUNTIMES / "rust"
    environment = {"CARGO_TARGET_DIR": CACHE / "rust"}
    _build([cargo, "build", "--release", "--bins", "--examples"], folder, environment)
    return Client(
        folder,
        score=(CACHE / "rust" / "release" / "gbdtlr-score",),
        test=(cargo, "test", "--release"),
        latency=(CACHE / "rust" / "release" / "examples" / "latency",),
        environment=environment,
    )


def _cpp():
    cmake, folder, built = _need("cmake"), RUNTIMES / "cpp", CACHE / "cpp"
    flags = "-DCMAKE_CXX_FLAGS=-Wall -Wextra -Werror -D_GLIBCXX_ASSERTIONS"
    _build([cmake, "-S", folder, "-B", built, "-DGBDTLR_TESTS=ON", flags])
    _build([cmake, "--build", built, "--parallel", "2"])
    return Client(folder, score=(built / "gbdtlr-score",), test=(built / "scorer-test",))


def _node():
    node, npm, folder = _need("node"), _need("npm"), RUNTIMES / "node"
    install = [npm, "install", "--no-package-lock", "--no-audit", "--no-fund", "--include=dev"]
    _build(install, folder, {"ONNXRUNTIME_NODE_INSTALL": "skip"})
    return Client(
        folder,
        score=(node, "bin/gbdtlr-score.js"),
        test=(npm, "test"),
        latency=(node, "bench/latency.js"),
    )


def _web():
    return Client(client("node").folder, score=(_need("node"), "test/score-on-web.js"))


def _need(program):
    require_installed(programs=[program])
    return program


def _build(command, folder=RUNTIMES, environment=None):
    done = _run(command, folder, environment or {})
    assert done.returncode == 0, done.stdout + done.stderr


def _run(command, folder, environment, stdin=""):
    return subprocess.run(
        list(map(str, command)),
        cwd=folder,
        env=os.environ | environment,
        input=stdin,
        capture_output=True,
        encoding="utf-8",
        timeout=1200,
    )
