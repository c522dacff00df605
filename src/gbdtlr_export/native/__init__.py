"""The scoring kernels and one model's program, as a shared library that needs no Python.

`gbdtlr.h` is the library's interface. `shim.c` implements it by calling `entry_point.run`, which
is compiled from Python like the kernels. `contents` puts those together with the model, and
`exporter` writes the file. Nothing is imported here, so that `seal` can be used without Numba.
"""
