"""The `gbdtlr` command."""

import atexit
import gc
import io
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

from gbdtlr_export.cli.parser import build_parser
from gbdtlr_export.errors import GbdtlrError, ParityError

__all__ = ["main"]

_CHECK_FAILED, _BAD_INPUT, _INTERRUPTED, _PIPE_CLOSED = 1, 2, 130, 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status: 0 done, 1 a check failed, 2 bad input."""
    if argv is None:
        _own_the_process()
    try:
        args = build_parser().parse_args(argv)
    except SystemExit as stop:
        return int(stop.code or 0)
    if argv is None and args.command == "score":
        # PyArrow loads pandas wherever it is installed, which is a quarter of a short run.
        # No library here needs it, so `score` runs just as it does where pandas is not installed.
        sys.meta_path.insert(0, _WithoutPandas)
    try:
        # Each command is a module, so that it imports only the libraries that it needs.
        passed = import_module(f"{__name__}.commands.{args.command}").run(args)
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:  # as under `| head`; Python would fail again flushing at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _PIPE_CLOSED
    except (GbdtlrError, OSError) as error:
        from gbdtlr_export.cli.terminal import tell

        tell(f"gbdtlr {args.command}: {_sentence(error)}")
        return _CHECK_FAILED if isinstance(error, ParityError) else _BAD_INPUT
    return 0 if passed else _CHECK_FAILED


class _WithoutPandas:
    """An import hook that makes pandas look absent."""

    @staticmethod
    def find_spec(name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name=name)


def _own_the_process() -> None:
    """Settings for a process that runs nothing but this command."""
    for name in ("SIGTERM", "SIGHUP"):  # Windows has no SIGHUP, and `nohup` has it ignored
        if (number := getattr(signal, name, None)) and signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _unwind)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Garbage collection over Numba's many objects, at import and exit, is a third of a short run.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)


def _unwind(number: int, _: object) -> None:
    """Exit by an exception, so that temporary files are removed on the way."""
    signal.signal(number, signal.SIG_IGN)  # a closed terminal sends SIGHUP twice
    sys.exit(128 + number)


def _sentence(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        where = f": {error.filename}" if error.filename else ""
        return f"{error.strerror}{where}. Check the paths, their permissions and the free space."
    return str(error)
