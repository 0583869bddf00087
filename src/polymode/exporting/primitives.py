"""ONNX nodes for the JAX primitives that policies use.

A rule takes the graph, the result's shape and type, the operands (at least one is a `Tensor`) and
the primitive's parameters. Axis k of an operand is axis k + 1 in the graph.
"""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import numpy as np
from jax import lax
from jax.core import ShapedArray

from polymode.exporting.graph import Graph, Tensor, Value, stored_as

Rule = Callable[..., str | list[str]]


def _aligned(graph: Graph, out: ShapedArray, *operands: Value) -> list[Value | str]:
    """A game's scalar must gain axes, or its batch axis would meet the others' last."""
    return [
        graph.reshape(x, [1] * out.ndim) if isinstance(x, Tensor) and x.ndim < out.ndim else x
        for x in operands
    ]


def _elementwise(operator: str, *then: str) -> Rule:
    def rule(graph: Graph, out: ShapedArray, *operands: Value, **_: Any) -> str:
        result = graph.add(operator, *_aligned(graph, out, *operands))
        for later in then:
            result = graph.add(later, result)
        return result

    return rule


def _remainder(graph: Graph, out: ShapedArray, left: Value, right: Value) -> str:
    return graph.add("Mod", *_aligned(graph, out, left, right), fmod=1)


def _select(graph: Graph, out: ShapedArray, which: Value, no: Value, yes: Value) -> str:
    condition, *cases = _aligned(graph, out, which, yes, no)
    if out.dtype != bool:
        return graph.add("Where", condition, *cases)
    numbers = (graph.cast(case, np.int32) for case in cases)
    return graph.cast(graph.add("Where", condition, *numbers), bool)


def _convert(graph: Graph, out: ShapedArray, x: Tensor, **_: Any) -> str:
    name, wanted = x.name, stored_as(out.dtype)
    if x.dtype.kind == "f" and wanted == np.int32 and out.dtype.itemsize < 4:
        limits = np.iinfo(out.dtype)
        name = graph.add("Clip", x, np.array(float(limits.min)), np.array(float(limits.max)))
    return name if stored_as(x.dtype) == wanted else graph.cast(name, wanted)


def _reshape(graph: Graph, out: ShapedArray, x: Tensor, **_: Any) -> str:
    return graph.reshape(x, out.shape)


def _broadcast(
    graph: Graph, out: ShapedArray, x: Tensor, broadcast_dimensions: Sequence[int], **_: Any
) -> str:
    sizes = dict(zip(broadcast_dimensions, x.shape, strict=True))
    shape = tuple(sizes.get(axis, 1) for axis in range(out.ndim))
    spread = graph.reshape(x, shape)
    return spread if shape == out.shape else graph.add("Expand", spread, graph.longs(out.shape))


def _transposed(graph: Graph, x: Tensor, order: Sequence[int]) -> Tensor:
    if list(order) == sorted(order):
        return x
    name = graph.add("Transpose", x, perm=[0, *(int(axis) + 1 for axis in order)])
    return Tensor(name, tuple(x.shape[axis] for axis in order), x.dtype)


def _slice(
    graph: Graph, out: ShapedArray, x: Tensor, start_indices: Any, limit_indices: Any, strides: Any
) -> str:
    if out.shape == x.shape:
        return x.name
    bounds = start_indices, limit_indices, range(1, x.ndim + 1), strides or [1] * x.ndim
    return graph.add("Slice", x, *map(graph.longs, bounds))


def _dynamic_slice(graph: Graph, out: ShapedArray, x: Tensor, *starts: np.ndarray, **_: Any) -> str:
    first = np.clip(np.array(starts, int), 0, np.subtract(x.shape, out.shape))
    return _slice(graph, out, x, first, first + out.shape, None)


def _split(graph: Graph, out: ShapedArray, x: Tensor, sizes: Any, axis: int) -> list[str]:
    return graph.add_many(len(sizes), "Split", x, graph.longs(sizes), axis=axis + 1)


def _concatenate(graph: Graph, out: ShapedArray, *parts: Value, dimension: int) -> str:
    filled = [graph.batched(part) for part in parts if prod(part.shape)]
    return graph.add("Concat", *filled, axis=dimension + 1)


def _stack(graph: Graph, out: ShapedArray, *parts: Value, axis: int) -> str:
    shape = [*out.shape[:axis], 1, *out.shape[axis + 1 :]]
    rows = (graph.reshape(graph.batched(part), shape) for part in parts)
    return graph.add("Concat", *rows, axis=axis + 1)


def _unstack(graph: Graph, out: ShapedArray, x: Tensor, axis: int) -> list[str]:
    indices = range(x.shape[axis])
    return [graph.add("Gather", x, graph.longs(index), axis=axis + 1) for index in indices]


def _pad(graph: Graph, out: ShapedArray, x: Tensor, fill: np.ndarray, padding_config: Any) -> str:
    before, after, between = zip(*padding_config, strict=True)
    assert not any(between)
    pads = graph.longs([0, *before, 0, *after])
    if out.dtype != bool:
        return graph.add("Pad", x, pads, fill)
    return graph.cast(graph.add("Pad", graph.cast(x, np.int32), pads, fill.astype(int)), bool)


def _reduction(operator: str) -> Rule:
    def rule(graph: Graph, out: ShapedArray, x: Tensor, axes: Sequence[int], **_: Any) -> str:
        over = graph.longs([axis + 1 for axis in axes])
        if x.dtype != bool:
            return graph.add(operator, x, over, keepdims=0)
        return graph.cast(graph.add(operator, graph.cast(x, np.int32), over, keepdims=0), bool)

    return rule


def _argmax(graph: Graph, out: ShapedArray, x: Tensor, axes: Sequence[int], **_: Any) -> str:
    numbers = graph.cast(x, np.int32) if x.dtype == bool else x
    return graph.cast(graph.add("ArgMax", numbers, axis=axes[0] + 1, keepdims=0), np.int32)


def _cumsum(graph: Graph, out: ShapedArray, x: Tensor, axis: int, reverse: bool) -> str:
    return graph.add("CumSum", x, graph.longs(axis + 1), reverse=int(reverse))


def _sort(graph: Graph, out: ShapedArray, *operands: Value, dimension: int, **_: Any) -> list[str]:
    """By the first operand. TopK keeps equal keys in order, as JAX does."""
    tensors, axis = [graph.batched(x) for x in operands], dimension + 1
    count = graph.longs([out.shape[dimension]])
    order = graph.add_many(2, "TopK", tensors[0], count, axis=axis, largest=0)[1]
    return [graph.add("GatherElements", x, order, axis=axis) for x in tensors]


def _dot(
    graph: Graph, out: ShapedArray, left: Value, right: Value, dimension_numbers: Any, **_: Any
) -> str:
    (left_summed, right_summed), (left_paired, right_paired) = dimension_numbers

    def matrices(x: Value, paired: Sequence[int], summed: Sequence[int], flip: bool) -> Value | str:
        free = [axis for axis in range(x.ndim) if axis not in (*paired, *summed)]
        rows, columns = (summed, free) if flip else (free, summed)
        sizes = [prod(x.shape[axis] for axis in group) for group in (rows, columns)]
        order, shape = [*paired, *rows, *columns], [*(x.shape[axis] for axis in paired), *sizes]
        if isinstance(x, Tensor):
            return graph.reshape(_transposed(graph, x, order), shape)
        return x.transpose(order).reshape(shape)

    factors = (
        matrices(left, left_paired, left_summed, flip=False),
        matrices(right, right_paired, right_summed, flip=True),
    )
    return graph.reshape(graph.add("MatMul", *factors), out.shape)


def _gather(
    graph: Graph, out: ShapedArray, source: Value, indices: Value, **parameters: Any
) -> str:
    """For indices in range. JAX says where it reads at index 0, and an index shifts that place."""
    size, layout = prod(source.shape), parameters["dimension_numbers"]
    places = np.arange(size, dtype=np.int32).reshape(source.shape)
    at_zero = lax.gather(
        places, np.zeros(indices.shape, np.int32), layout, parameters["slice_sizes"]
    )
    strides = np.array([prod(source.shape[axis + 1 :]) for axis in layout.start_index_map])
    steps = graph.add("Mul", graph.batched(indices), strides)
    shifts = graph.add("ReduceSum", steps, graph.longs([-1]))
    shape = [1 if axis in layout.offset_dims else count for axis, count in enumerate(out.shape)]
    wanted = graph.add("Add", graph.reshape(shifts, shape), np.asarray(at_zero))
    flat = graph.reshape(graph.batched(source), [size]), graph.reshape(wanted, [out.size])
    return graph.reshape(graph.add("GatherElements", *flat, axis=1), out.shape)


_SAME_MEANING = {
    "abs": "Abs",
    "add": "Add",
    "and": "And",
    "div": "Div",
    "eq": "Equal",
    "exp": "Exp",
    "ge": "GreaterOrEqual",
    "gt": "Greater",
    "le": "LessOrEqual",
    "log": "Log",
    "logistic": "Sigmoid",
    "lt": "Less",
    "max": "Max",
    "min": "Min",
    "mul": "Mul",
    "neg": "Neg",
    "not": "Not",
    "or": "Or",
    "round": "Round",
    "sqrt": "Sqrt",
    "sub": "Sub",
    "tanh": "Tanh",
}

RULES: dict[str, Rule] = {name: _elementwise(op) for name, op in _SAME_MEANING.items()} | {
    "argmax": _argmax,
    "broadcast_in_dim": _broadcast,
    "concatenate": _concatenate,
    "convert_element_type": _convert,
    "cumsum": _cumsum,
    "dot_general": _dot,
    "dynamic_slice": _dynamic_slice,
    "gather": _gather,
    "ne": _elementwise("Equal", "Not"),
    "pad": _pad,
    "reduce_max": _reduction("ReduceMax"),
    "reduce_min": _reduction("ReduceMin"),
    "reduce_or": _reduction("ReduceMax"),
    "reduce_sum": _reduction("ReduceSum"),
    "rem": _remainder,
    "reshape": _reshape,
    "rsqrt": _elementwise("Sqrt", "Reciprocal"),
    "select_n": _select,
    "slice": _slice,
    "sort": _sort,
    "split": _split,
    "square": lambda graph, out, x: graph.add("Mul", x, x),
    "squeeze": _reshape,
    "stack": _stack,
    "stop_gradient": _reshape,
    "transpose": lambda graph, out, x, permutation: _transposed(graph, x, permutation).name,
    "unstack": _unstack,
}
