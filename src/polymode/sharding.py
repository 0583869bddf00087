"""Marking where arrays lie when a run has several devices. With one, nothing here has an effect."""

from typing import TypeVar

import jax
from jax.sharding import PartitionSpec

Tree = TypeVar("Tree")

# The one axis of a run's mesh of devices.
AXIS = "games"


def is_sharded() -> bool:
    return AXIS in jax.sharding.get_abstract_mesh().axis_names


def split(tree: Tree, axis: int) -> Tree:
    """Give each device its share of `axis`. A sum over it becomes a sum over the devices."""

    def mark(x: jax.Array) -> jax.Array:
        return jax.lax.with_sharding_constraint(x, PartitionSpec(*[None] * (axis % x.ndim), AXIS))

    return jax.tree.map(mark, tree) if is_sharded() else tree


def whole(tree: Tree) -> Tree:
    """Give every device a whole copy."""
    return jax.lax.with_sharding_constraint(tree, PartitionSpec()) if is_sharded() else tree
