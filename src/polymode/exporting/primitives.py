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

from polymode.exporting.graph import Graph, Tensor, Untranslatable, Value, stored_as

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
    operands = _aligned(graph, out, left, right)
    if stored_as(out.dtype) == np.float32:
        return graph.add("Mod", *operands, fmod=1)
    # ONNX's integer Mod takes the divisor's sign, and JAX's takes the dividend's.
    size = graph.add("Mod", *(graph.add("Abs", x) for x in operands))
    return graph.add("Mul", graph.add("Sign", operands[0]), size)


def _logical(operator: str) -> Rule:
    def rule(graph: Graph, out: ShapedArray, *operands: Value) -> str:
        if operator == "Not" and out.dtype.kind == "u":
            raise Untranslatable("on unsigned integers")
        name = operator if out.dtype == bool else f"Bitwise{operator}"
        return graph.add(name, *_aligned(graph, out, *operands))

    return rule


def _ordering(operator: str) -> Rule:
    """ONNX orders only numbers."""

    def rule(graph: Graph, out: ShapedArray, *operands: Value) -> str:
        aligned = _aligned(graph, out, *operands)
        if operands[0].dtype != bool:
            return graph.add(operator, *aligned)
        return graph.cast(graph.add(operator, *(graph.cast(x, np.int32) for x in aligned)), bool)

    return rule


def _round(graph: Graph, out: ShapedArray, x: Tensor, rounding_method: Any) -> str:
    if rounding_method == lax.RoundingMethod.TO_NEAREST_EVEN:
        return graph.add("Round", x)
    # Just below a half, or the sum would itself round up for the float before 0.5.
    half = np.array(np.nextafter(np.float32(0.5), np.float32(0)))
    size = graph.add("Floor", graph.add("Add", graph.add("Abs", x), half))
    return graph.add("Mul", graph.add("Sign", x), size)


def _select(graph: Graph, out: ShapedArray, which: Value, *options: Value) -> str:
    index, *cases = _aligned(graph, out, which, *options)
    if out.dtype == bool:
        cases = [graph.cast(case, np.int32) for case in cases]
    chosen = graph.add("Identity", cases[0]) if len(cases) == 1 else cases[0]
    for number, case in enumerate(cases[1:], 1):
        here = index if which.dtype == bool else graph.add("Equal", index, np.array(number))
        chosen = graph.add("Where", here, case, chosen)
    return graph.cast(chosen, bool) if out.dtype == bool else str(chosen)


def _convert(graph: Graph, out: ShapedArray, x: Tensor, **_: Any) -> str:
    name, wanted = x.name, stored_as(out.dtype)
    if x.dtype.kind == "f" and wanted == np.int32 and out.dtype.itemsize < 4:
        limits = np.iinfo(out.dtype)
        name = graph.add("Clip", x, np.array(float(limits.min)), np.array(float(limits.max)))
    return name if stored_as(x.dtype) == wanted else graph.cast(name, wanted)


def _reshape(graph: Graph, out: ShapedArray, x: Tensor, **_: Any) -> str:
    return graph.reshape(x, out.shape)


def _reordered(graph: Graph, out: ShapedArray, x: Tensor, dimensions: Any, **_: Any) -> str:
    return graph.reshape(_transposed(graph, x, dimensions or ()), out.shape)


def _reverse(graph: Graph, out: ShapedArray, x: Tensor, dimensions: Sequence[int]) -> str:
    name = x.name
    for axis in dimensions:
        name = graph.add("Gather", name, graph.longs(range(x.shape[axis])[::-1]), axis=axis + 1)
    return name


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


def _dynamic_slice(graph: Graph, out: ShapedArray, x: Value, *starts: Value, **_: Any) -> str:
    x, last = graph.batched(x), np.subtract(x.shape, out.shape)
    if not any(isinstance(start, Tensor) for start in starts):
        first = np.clip(np.array(starts, int), 0, last)
        return _slice(graph, out, x, first, first + out.shape, None)
    name, shape = x.name, list(x.shape)
    for axis, start in enumerate(starts):
        shape[axis] = out.shape[axis]
        inside = graph.add("Clip", graph.batched(start), np.array(0), np.array(last[axis]))
        offsets = np.indices(shape)[axis]
        places = graph.add("Add", graph.reshape(inside, [1] * x.ndim), offsets)
        name = graph.add("GatherElements", name, places, axis=axis + 1)
    return name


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


def _pad(graph: Graph, out: ShapedArray, x: Value, fill: Value, padding_config: Any) -> str:
    before, after, between = zip(*padding_config, strict=True)
    if any(between) or isinstance(fill, Tensor):
        raise Untranslatable("between entries, or with a value that depends on the input")
    pads = graph.longs([0, *before, 0, *after])
    if out.dtype != bool:
        return graph.add("Pad", x, pads, fill)
    return graph.cast(graph.add("Pad", graph.cast(x, np.int32), pads, fill.astype(int)), bool)


def _reduction(operator: str, bitwise: bool = False) -> Rule:
    def rule(graph: Graph, out: ShapedArray, x: Tensor, axes: Sequence[int], **_: Any) -> str:
        if not axes:
            return x.name
        if bitwise and x.dtype != bool:
            raise Untranslatable("on integers")
        over = graph.longs([axis + 1 for axis in axes])
        if x.dtype != bool:
            return graph.add(operator, x, over, keepdims=0)
        return graph.cast(graph.add(operator, graph.cast(x, np.int32), over, keepdims=0), bool)

    return rule


def _place_of(operator: str) -> Rule:
    def rule(graph: Graph, out: ShapedArray, x: Tensor, axes: Sequence[int], **_: Any) -> str:
        numbers = graph.cast(x, np.int32) if x.dtype == bool else x
        return graph.cast(graph.add(operator, numbers, axis=axes[0] + 1, keepdims=0), np.int32)

    return rule


def _cumsum(graph: Graph, out: ShapedArray, x: Tensor, axis: int, reverse: bool) -> str:
    return graph.add("CumSum", x, graph.longs(axis + 1), reverse=int(reverse))


def _top(graph: Graph, out: ShapedArray, x: Tensor, k: int, axis: int = -1) -> list[str]:
    values, places = graph.add_many(2, "TopK", x, graph.longs([k]), axis=axis % x.ndim + 1)
    return [values, graph.cast(places, np.int32)]


def _sort(
    graph: Graph, out: ShapedArray, *operands: Value, dimension: int, num_keys: int, **_: Any
) -> list[str]:
    """By the first operand. TopK keeps equal keys in order, as JAX does."""
    if num_keys > 1:
        raise Untranslatable("by several keys")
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


def _convolve(graph: Graph, out: ShapedArray, x: Value, kernel: Value, **window: Any) -> str:
    if isinstance(kernel, Tensor):
        raise Untranslatable("with a kernel that depends on the input")
    before, after = zip(*window["padding"], strict=True)
    if (
        set(window["lhs_dilation"]) != {1}
        or window["batch_group_count"] > 1
        or min(before + after) < 0
    ):
        raise Untranslatable("as a transposed convolution, with batch groups or negative padding")
    x_order, kernel_order, out_order = window["dimension_numbers"]
    images = _transposed(graph, graph.batched(x), x_order)
    # Conv has one batch axis, so the games' and the network's own share it.
    result = graph.add(
        "Conv",
        graph.add("Reshape", images, graph.longs([-1, *images.shape[1:]])),
        kernel.transpose(kernel_order),
        strides=list(window["window_strides"]),
        pads=[*before, *after],
        dilations=list(window["rhs_dilation"]),
        group=window["feature_group_count"],
    )
    shape = tuple(out.shape[axis] for axis in out_order)
    apart = Tensor(graph.add("Reshape", result, graph.longs([-1, *shape])), shape, out.dtype)
    return _transposed(graph, apart, np.argsort(out_order).tolist()).name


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
    "atan": "Atan",
    "atanh": "Atanh",
    "ceil": "Ceil",
    "cos": "Cos",
    "cosh": "Cosh",
    "div": "Div",
    "eq": "Equal",
    "erf": "Erf",
    "exp": "Exp",
    "floor": "Floor",
    "log": "Log",
    "logistic": "Sigmoid",
    "mul": "Mul",
    "neg": "Neg",
    "pow": "Pow",
    "sign": "Sign",
    "sin": "Sin",
    "sinh": "Sinh",
    "sqrt": "Sqrt",
    "sub": "Sub",
    "tan": "Tan",
    "tanh": "Tanh",
}

RULES: dict[str, Rule] = {name: _elementwise(op) for name, op in _SAME_MEANING.items()} | {
    "and": _logical("And"),
    "argmax": _place_of("ArgMax"),
    "argmin": _place_of("ArgMin"),
    "broadcast_in_dim": _broadcast,
    "concatenate": _concatenate,
    "conv_general_dilated": _convolve,
    "convert_element_type": _convert,
    "copy": _reshape,
    "cumsum": _cumsum,
    "dot_general": _dot,
    "dynamic_slice": _dynamic_slice,
    "gather": _gather,
    "ge": _ordering("GreaterOrEqual"),
    "gt": _ordering("Greater"),
    "le": _ordering("LessOrEqual"),
    "lt": _ordering("Less"),
    "max": _ordering("Max"),
    "min": _ordering("Min"),
    "ne": _elementwise("Equal", "Not"),
    "not": _logical("Not"),
    "or": _logical("Or"),
    "pad": _pad,
    "reduce_and": _reduction("ReduceMin", bitwise=True),
    "reduce_max": _reduction("ReduceMax"),
    "reduce_min": _reduction("ReduceMin"),
    "reduce_or": _reduction("ReduceMax", bitwise=True),
    "reduce_prod": _reduction("ReduceProd"),
    "reduce_sum": _reduction("ReduceSum"),
    "rem": _remainder,
    "reshape": _reordered,
    "rev": _reverse,
    "round": _round,
    "rsqrt": _elementwise("Sqrt", "Reciprocal"),
    "select_n": _select,
    "slice": _slice,
    "sort": _sort,
    "split": _split,
    "square": lambda graph, out, x: graph.add("Mul", x, x),
    "squeeze": _reshape,
    "stack": _stack,
    "stop_gradient": _reshape,
    "top_k": _top,
    "transpose": lambda graph, out, x, permutation: _transposed(graph, x, permutation).name,
    "unstack": _unstack,
    "xor": _logical("Xor"),
}
