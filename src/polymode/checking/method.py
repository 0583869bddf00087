"""What every method must do. Each of these has gone wrong somewhere while curves looked fine."""

from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from polymode.checking.environment import require, same
from polymode.errors import UsageError
from polymode.methods.base import Method
from polymode.methods.ops.optimising import Trained
from polymode.nets.actors.base import Actor
from polymode.randomness import new_key
from polymode.runs import tensors
from polymode.stored import by_name
from polymode.training.program import TROUBLE, Program
from polymode.types import Trajectory, View
from polymode.user_code import blamed_on

UPDATES = 4


def check_method(program: Program) -> Iterator[str]:
    with blamed_on(program.config.method), program.running():
        yield from list(_checks(program))


def _checks(program: Program) -> Iterator[str]:
    method, state = program.method, program.init(0)
    before = _trained(method, state.learner)
    require(
        same(before, _trained(method, program.init(0).learner)),
        "One seed gave two sets of first weights. Draw them from `rng` alone.",
    )
    yield "A seed gives the same first weights."

    for _ in range(UPDATES):
        state = program.run(state, np.int32(1), np.float32(program.config.steps))
        if trouble := int(state.trouble):
            raise UsageError(f"In the first updates, {TROUBLE[trouble]} is not finite.")
    after = _trained(method, state.learner)
    # With one step there is nothing to remember.
    idle = ".memory." if method.task.spec.max_steps == 1 else "\0"
    for name in after:
        require(
            idle in name or not np.array_equal(before[name], after[name]),
            f"{UPDATES} updates left {name} as it was. Is it in the loss and in an optimiser?",
        )
    yield f"{UPDATES} updates stay finite and change every trained tensor."

    learner = tensors.decode(tensors.encode(state.learner, {}), program.shapes.learner)
    require(same(after, _trained(method, learner)), "A checkpoint does not restore the weights.")
    actor = method.actor(state.learner)
    tensors.decode(tensors.encode(actor, {}), method.actor_shapes())
    yield "The checkpoint and the policy can be saved and read."

    steps = jax.tree.map(jnp.asarray, program.example_rollout(state))
    if method.task.spec.action_kind == "discrete":
        yield from _check_actions(method, learner, steps)
    yield from _check_actor(actor, jax.tree.map(lambda x: x[0], steps.views))


def _trained(method: Method, learner: Any) -> dict[str, np.ndarray]:
    """The weights that have an optimiser; or the actor's, if the method brings its own."""

    def is_trained(node: Any) -> bool:
        return isinstance(node, Trained)

    models = jax.tree.map(lambda x: x.model if is_trained(x) else None, learner, is_leaf=is_trained)
    named = by_name(models) or by_name(method.actor(learner))
    return {name: np.array(leaf) for name, leaf in named.items()}


def _check_actions(method: Method, learner: Any, steps: Trajectory) -> Iterator[str]:
    legal, acting = steps.views.legal[:-1], steps.views.acting[:-1]
    chosen = steps.actions[..., None] == jnp.arange(legal.shape[-1])
    require(((chosen & legal).any(-1) == acting).all(), "It chose an action that is not legal.")
    yield "It chooses only legal actions."
    if acting.all():
        return
    update = jax.jit(lambda steps: method.update(learner, steps, new_key(0), jnp.zeros(()))[0])
    other = jnp.where(acting, steps.actions, (steps.actions + 1) % legal.shape[-1])
    require(
        same(
            *(_trained(method, update(steps._replace(actions=x))) for x in (steps.actions, other))
        ),
        "The action of an agent that sits out changed the update. Mask it with `acted`.",
    )
    yield "Agents that sit out are not in the loss."


def _check_actor(actor: Actor, view: View) -> Iterator[str]:
    @jax.jit
    def play(view: View, memory: Any) -> Any:
        return actor.play(view, memory, new_key(0), False)

    view, blank = (
        view._replace(first=jnp.ones_like(view.first)),
        actor.blank_memory(len(view.first)),
    )
    usual = play(view, blank)
    unseen = view._replace(state=jnp.full(view.state.shape, jnp.nan), hidden=None)
    require(
        same(usual, play(unseen, blank)),
        "The actor reads the global state or the hidden facts, which a deployed policy lacks.",
    )
    yield "The actor reads observations alone."
    if jax.tree.leaves(blank):
        require(
            same(usual, play(view, jax.tree.map(jnp.ones_like, blank))),
            "Memory outlives its episode. Blank it where `view.first` is true.",
        )
        yield "Each episode begins with a blank memory."
