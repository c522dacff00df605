"""The scoring kernels and one model's program, as a shared library that needs no Python.

`gbdtlr.h` is the library's interface. `shim.c` implements it by calling `entry_point.run`, which
is compiled from Python like the kernels. `image` lays the model out as data.
"""

from gbdtlr_export.native.exporter import to_native

__all__ = ["to_native"]
