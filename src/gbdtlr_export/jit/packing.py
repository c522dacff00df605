"""Many arrays and numbers, passed to compiled code as one address.

Numba unpacks each array argument on every call, which would cost more than scoring a row. A
`Packed` dataclass keeps a directory of its fields instead, and compiled code reads them by name.
"""

from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Annotated, Any, get_args, get_type_hints

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core.imputils import lower_getattr_generic
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import NativeValue, models, register_model, unbox

from gbdtlr_export.jit.memory import flat_array
from gbdtlr_export.jit.targets import Target, TargetType
from gbdtlr_export.model.arrays import Array

U8 = Annotated[Array, np.uint8]
U16 = Annotated[Array, np.uint16]
U32 = Annotated[Array, np.uint32]
U64 = Annotated[Array, np.uint64]
I32 = Annotated[Array, np.int32]
I64 = Annotated[Array, np.int64]
F32 = Annotated[Array, np.float32]
F64 = Annotated[Array, np.float64]

CACHE_LINE = 64

_WORD = ir.IntType(64)


def aligned_zeros(length: int, dtype: Any) -> Array:
    """An array that starts on a cache line, so that no whole vector straddles two."""
    size = length * np.dtype(dtype).itemsize
    memory = np.zeros(size + CACHE_LINE, np.uint8)
    skip = -memory.ctypes.data % CACHE_LINE
    return np.asarray(memory[skip : skip + size].view(dtype))


@dataclass(eq=False)
class Packed:
    """Fields are flat arrays (`U8`, `F64`, ...), `int`, `float`, or other `Packed` classes.

    Compiled code takes `address` where it declares `numba_type()`. The address is good for as
    long as the object lives.
    """

    if TYPE_CHECKING:

        @property
        def target(self) -> Target: ...

    def __post_init__(self) -> None:
        words: list[int] = []
        for name, kind in _fields(self.numba_type()).items():
            value = getattr(self, name)
            if isinstance(kind, types.Array):
                array = np.ascontiguousarray(value, str(kind.dtype)).ravel()
                if array.ctypes.data % CACHE_LINE:
                    array, unaligned = aligned_zeros(len(array), array.dtype), array
                    array[:] = unaligned
                setattr(self, name, array)
                words += (array.ctypes.data, len(array))
            elif kind == types.float64:
                words += (int(np.float64(value).view(np.int64)), 0)
            else:
                words += (int(value) if kind == types.int64 else value.address, 0)
        self.directory = np.array(words, np.int64)
        self.address = self.directory.ctypes.data

    @classmethod
    def numba_type(cls, target: Target | None = None) -> Any:
        """Given a target, compiled code is built for it, and reads it as the field `target`."""
        return _PackedType(cls, target)


@cache
def _fields(kind: "_PackedType") -> dict[str, Any]:
    kinds = {}
    for name, hint in get_type_hints(kind.packed, include_extras=True).items():
        if get_args(hint):
            kinds[name] = types.Array(numba.from_dtype(np.dtype(get_args(hint)[1])), 1, "C")
        else:
            kinds[name] = {int: types.int64, float: types.float64}.get(hint) or hint.numba_type()
    return kinds


class _PackedType(types.Type):  # type: ignore[misc]
    def __init__(self, packed: type, target: Target | None) -> None:
        self.packed, self.target = packed, target
        super().__init__(f"packed({packed.__name__}, {target})")


@register_model(_PackedType)
class _PackedModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _PackedType) -> None:
        super().__init__(manager, kind, _WORD)


@unbox(_PackedType)  # type: ignore[untyped-decorator]
def _unbox(kind: _PackedType, address: Any, context: Any) -> Any:
    return NativeValue(context.builder.ptrtoint(context.pyapi.long_as_voidptr(address), _WORD))


@infer_getattr
class _FieldTypes(AttributeTemplate):  # type: ignore[misc]
    key = _PackedType

    def generic_resolve(self, kind: _PackedType, name: str) -> Any:
        return (
            TargetType(kind.target) if kind.target and name == "target" else _fields(kind).get(name)
        )


@lower_getattr_generic(_PackedType)  # type: ignore[untyped-decorator]
def _read_field(context: Any, builder: Any, kind: _PackedType, address: Any, name: str) -> Any:
    fields = _fields(kind)
    if name not in fields:
        return context.get_dummy_value()  # a target
    directory = builder.inttoptr(address, _WORD.as_pointer())
    place = 2 * list(fields).index(name)
    value, length = (builder.load(builder.gep(directory, [_WORD(place + at)])) for at in (0, 1))
    for word in (value, length):  # lets LLVM lift the read out of loops
        word.set_metadata("invariant.load", builder.module.add_metadata([]))
    if isinstance(fields[name], types.Array):
        return flat_array(context, builder, fields[name], value, length)
    return builder.bitcast(value, context.get_value_type(fields[name]))
