"""An ONNX graph in which every computed tensor has a free batch axis in front."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper

OPSET = 18


class Untranslatable(Exception):
    """A use of a primitive that its rule does not cover. The text goes on from its name."""


@dataclass(frozen=True)
class Tensor:
    """A value that depends on the inputs. Its shape and type are one game's, as JAX sees them."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)


# Whatever does not depend on the inputs is an array, with no batch axis.
Value = Tensor | np.ndarray


def stored_as(dtype: DTypeLike) -> np.dtype:
    """Runtimes lack many operators for small integers, so all integers are 32 bits wide."""
    return np.dtype({"b": bool, "f": np.float32}.get(np.dtype(dtype).kind, np.int32))


class Graph:
    def __init__(self) -> None:
        self._inputs: list[Tensor] = []
        self._nodes: list[onnx.NodeProto] = []
        self._constants: dict[tuple, onnx.TensorProto] = {}

    def input(self, name: str, shape: tuple[int, ...], dtype: DTypeLike) -> Tensor:
        self._inputs.append(Tensor(name, shape, np.dtype(dtype)))
        return self._inputs[-1]

    def add(self, operator: str, *inputs: Value | str, **attributes: Any) -> str:
        """Add a node, and return the name of its output."""
        return self.add_many(1, operator, *inputs, **attributes)[0]

    def add_many(
        self, count: int, operator: str, *inputs: Value | str, **attributes: Any
    ) -> list[str]:
        outputs = [f"{operator}_{len(self._nodes)}_{index}" for index in range(count)]
        names = [self._name(value) for value in inputs]
        self._nodes.append(helper.make_node(operator, names, outputs, **attributes))
        return outputs

    def longs(self, values: Any) -> str:
        """Shapes, axes and indices, which ONNX wants in 64 bits."""
        return self._constant(np.array(values, np.int64))

    def cast(self, value: Value | str, dtype: DTypeLike) -> str:
        return self.add("Cast", value, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def reshape(self, value: Tensor | str, shape: Sequence[int]) -> str:
        if isinstance(value, Tensor) and value.shape == tuple(shape):
            return value.name
        return self.add("Reshape", value, self.longs([0, *shape]))

    def batched(self, value: Value) -> Tensor:
        """A constant, repeated for each game."""
        if isinstance(value, Tensor):
            return value
        games = self.add("Shape", self._inputs[0], end=1)
        shape = self.add("Concat", games, self.longs([1] * value.ndim), axis=0)
        return Tensor(self.add("Expand", value, shape), value.shape, value.dtype)

    def model(self, outputs: Mapping[str, Value]) -> onnx.ModelProto:
        results = []
        for name, value in outputs.items():
            source = self.batched(value).name
            self._nodes.append(helper.make_node("Identity", [source], [name]))
            results.append(Tensor(name, value.shape, value.dtype))
        needed, nodes = set(outputs), []
        for node in reversed(self._nodes):
            if needed.intersection(node.output):
                needed.update(node.input)
                nodes.append(node)
        graph = helper.make_graph(
            nodes[::-1],
            "policy",
            [_described(tensor) for tensor in self._inputs],
            [_described(tensor) for tensor in results],
            [constant for constant in self._constants.values() if constant.name in needed],
        )
        # The oldest file format that has the opset, so that older runtimes can read it.
        return helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", OPSET)])

    def _name(self, value: Value | str) -> str:
        if isinstance(value, np.ndarray):
            return self._constant(value.astype(stored_as(value.dtype)))
        return value if isinstance(value, str) else value.name

    def _constant(self, array: np.ndarray) -> str:
        # By content, because an unrolled loop meets the same weights on every turn.
        key = array.dtype, array.shape, array.tobytes()
        if key not in self._constants:
            name = f"constant_{len(self._constants)}"
            self._constants[key] = numpy_helper.from_array(array, name)
        return self._constants[key].name


def _described(tensor: Tensor) -> onnx.ValueInfoProto:
    kind = helper.np_dtype_to_tensor_dtype(stored_as(tensor.dtype))
    return helper.make_tensor_value_info(tensor.name, kind, ["batch", *tensor.shape])
