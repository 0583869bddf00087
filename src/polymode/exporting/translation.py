"""From a JAX function of one game to an ONNX model of any number of games."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
import onnx
from jax.core import ShapedArray
from jax.extend.core import ClosedJaxpr, JaxprEqn, Literal

from polymode.errors import RunError
from polymode.exporting.graph import Graph, Tensor, Untranslatable, Value
from polymode.exporting.primitives import RULES
from polymode.exporting.rewrites import REWRITES

# Primitives that only wrap a function, and the parameter that holds it.
_CALLS = {"jit": "jaxpr", "custom_jvp_call": "call_jaxpr", "custom_vjp_call": "call_jaxpr"}


def translate(
    function: Callable[..., dict[str, Any]], inputs: Mapping[str, jax.ShapeDtypeStruct]
) -> onnx.ModelProto:
    """`function` takes its inputs by name and names its results. Each gains a batch axis."""
    graph = Graph()

    def in_order(*values: Any) -> dict[str, Any]:
        return function(**dict(zip(inputs, values, strict=True)))

    traced, results = jax.make_jaxpr(in_order, return_shape=True)(*inputs.values())
    tensors = [graph.input(name, like.shape, like.dtype) for name, like in inputs.items()]
    values = _call(graph, traced, tensors)
    return graph.model(jax.tree.unflatten(jax.tree.structure(results), values))


def _call(graph: Graph, traced: ClosedJaxpr, arguments: Sequence[Value]) -> list[Value]:
    jaxpr = traced.jaxpr
    known: dict[Any, Value] = dict(zip(jaxpr.invars, arguments, strict=True))
    known |= zip(jaxpr.constvars, map(np.asarray, traced.consts), strict=True)

    def read(atom: Any) -> Value:
        like = atom.aval
        return np.asarray(atom.val, like.dtype) if isinstance(atom, Literal) else known[atom]

    for equation in jaxpr.eqns:
        results = _apply(graph, equation, [read(atom) for atom in equation.invars])
        known |= zip(equation.outvars, results, strict=True)
    return [read(atom) for atom in jaxpr.outvars]


def _apply(graph: Graph, equation: JaxprEqn, operands: list[Value]) -> list[Value]:
    primitive, parameters = equation.primitive, equation.params
    outs: list[Any] = [variable.aval for variable in equation.outvars]
    if primitive.name in _CALLS:
        return _call(graph, parameters[_CALLS[primitive.name]], operands)
    if primitive.name in ("checkpoint", "remat2"):
        return _call(graph, ClosedJaxpr(parameters["jaxpr"], ()), operands)
    if primitive.name == "cond":
        return _branched(graph, outs, parameters["branches"], *operands)
    if primitive.name == "scan":
        return _unrolled(graph, operands, **parameters)
    if not any(out.size for out in outs):
        return [_named("", out) for out in outs]
    if not any(isinstance(operand, Tensor) for operand in operands):
        folded = primitive.bind(*operands, **parameters)
        return [np.asarray(array) for array in jax.tree.leaves(folded)]
    try:
        if primitive.name in REWRITES:
            return _rewritten(graph, partial(REWRITES[primitive.name], **parameters), operands)
        if primitive.name not in RULES:
            raise Untranslatable
        names = RULES[primitive.name](graph, outs[0], *operands, **parameters)
    except Untranslatable as case:
        use = f"{primitive.name!r} {case}".strip()
        raise RunError(
            f"Cannot export this policy: JAX {jax.__version__} computes it with "
            f"{use}, which polymode cannot translate to ONNX."
        ) from None
    return list(map(_named, [names] if isinstance(names, str) else names, outs))


def _rewritten(graph: Graph, function: Callable[..., Any], operands: list[Value]) -> list[Value]:
    tensors = [x for x in operands if isinstance(x, Tensor)]

    def with_constants(*traced: Any) -> Any:
        rest = iter(traced)
        return function(*(next(rest) if isinstance(x, Tensor) else x for x in operands))

    shapes = (jax.ShapeDtypeStruct(x.shape, x.dtype) for x in tensors)
    return _call(graph, jax.make_jaxpr(with_constants)(*shapes), tensors)


def _branched(
    graph: Graph, outs: list[Any], branches: Sequence[ClosedJaxpr], index: Value, *operands: Value
) -> list[Value]:
    if not isinstance(index, Tensor):
        return _call(graph, branches[int(index)], operands)
    # Games of one batch may take different branches, so all are computed.
    results = zip(*(_call(graph, branch, operands) for branch in branches), strict=True)
    return [
        _named(str(RULES["select_n"](graph, out, index, *cases)), out)
        for out, cases in zip(outs, results, strict=True)
    ]


def _named(name: str, out: ShapedArray) -> Value:
    # Runtimes are unreliable on empty tensors, so those stay out of the graph.
    return Tensor(name, out.shape, out.dtype) if out.size else np.zeros(out.shape, out.dtype)


def _unrolled(
    graph: Graph,
    operands: list[Value],
    jaxpr: ClosedJaxpr,
    length: int,
    reverse: bool,
    **layout: Any,
) -> list[Value]:
    """A policy's loops are short: one step of memory, or a turn for each agent."""
    if "ft_in" in layout:
        # Newer JAX gives the three groups of operands in place of two counts.
        num_consts, num_carry, _ = map(len, layout["ft_in"].unpack())
    else:
        num_consts, num_carry = layout["num_consts"], layout["num_carry"]
    fixed, rest = operands[:num_consts], operands[num_consts:]
    carry, sequences, results = rest[:num_carry], rest[num_carry:], []
    direction = -1 if reverse else 1
    for turn in range(length)[::direction]:
        rows = [_row(graph, sequence, turn) for sequence in sequences]
        values = _call(graph, jaxpr, [*fixed, *carry, *rows])
        carry = values[:num_carry]
        results.append(values[num_carry:])
    return [*carry, *(_stacked(graph, rows) for rows in zip(*results[::direction], strict=True))]


def _row(graph: Graph, sequence: Value, index: int) -> Value:
    if not isinstance(sequence, Tensor):
        return sequence[index, ...]
    name = graph.add("Gather", sequence, graph.longs(index), axis=1)
    return Tensor(name, sequence.shape[1:], sequence.dtype)


def _stacked(graph: Graph, rows: Sequence[Value]) -> Value:
    out = ShapedArray((len(rows), *rows[0].shape), rows[0].dtype)
    return _named(str(RULES["stack"](graph, out, *rows, axis=0)), out)
