"""A graph under construction."""

from itertools import count
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from onnx import GraphProto, helper, numpy_helper

from gbdtlr_export.model.arrays import Array

ML_DOMAIN = "ai.onnx.ml"
OPSETS = {"": 17, ML_DOMAIN: 3}
IR_VERSION = 8
NAMESPACE = "gbdtlr/"

_ML_OPERATORS = ("LabelEncoder", "TreeEnsembleRegressor")


class Graph:
    """Adds operators to a `GraphProto`. A tensor is passed around by its name."""

    def __init__(self, proto: GraphProto) -> None:
        self.proto = proto
        self._serial = count()

    def apply(self, operator: str, *operands: Any, **attributes: Any) -> str:
        """Add an operator and return its result. An operand that is not a name is a constant."""
        names = [item if isinstance(item, str) else self.constant(item) for item in operands]
        result = f"{NAMESPACE}{operator}_{next(self._serial)}"
        domain = ML_DOMAIN if operator in _ML_OPERATORS else ""
        node = self.proto.node.add(
            op_type=operator, domain=domain, name=result, input=names, output=[result]
        )
        for name, value in attributes.items():
            if isinstance(value, np.ndarray):  # the helper would test each item's type
                node.attribute.add(name=name, type="INTS", ints=value.astype(np.int64).tolist())
            else:
                node.attribute.append(helper.make_attribute(name, value))
        return result

    def constant(self, value: Any) -> str:
        name = f"{NAMESPACE}constant_{next(self._serial)}"
        self.proto.initializer.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def compact_constant(self, numbers: Array, dtype: DTypeLike) -> str:
        """Whole numbers from 0 up, stored in the smallest type and cast to `dtype` on loading."""
        return self.cast(numbers.astype(np.min_scalar_type(numbers.max())), dtype)

    def cast(self, tensor: Any, dtype: DTypeLike) -> str:
        return self.apply("Cast", tensor, to=_element_type(dtype))

    def columns(self, tensor: str, places: Any) -> str:
        return self.apply("Gather", tensor, np.asarray(places, np.int64), axis=1)

    def join(self, tensors: list[str]) -> str:
        """Put matrices side by side."""
        return tensors[0] if len(tensors) == 1 else self.apply("Concat", *tensors, axis=1)

    def add_input(self, name: str, dtype: DTypeLike, width: int) -> str:
        self.proto.input.append(_matrix(name, dtype, width))
        return name

    def add_output(self, name: str, tensor: str, dtype: DTypeLike, width: int) -> str:
        """Make a tensor an output. Renaming it saves the copy that an Identity would make."""
        if tensor.startswith(NAMESPACE):
            for node in self.proto.node:
                for names in (node.input, node.output):
                    names[:] = [name if item == tensor else item for item in names]
        else:
            self.proto.node.add(op_type="Identity", input=[tensor], output=[name])
        self.proto.output.append(_matrix(name, dtype, width))
        return name


def _element_type(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def _matrix(name: str, dtype: DTypeLike, width: int) -> Any:
    return helper.make_tensor_value_info(name, _element_type(dtype), ["rows", int(width)])
