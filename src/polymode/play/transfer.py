"""Playing a policy with another number of agents or entities than it was trained with."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from polymode.envs.family import Definition, Rules
from polymode.envs.registry import Env
from polymode.errors import UsageError
from polymode.layout import Layout
from polymode.nets.actors.base import Actor
from polymode.nets.actors.scaled import with_statistics
from polymode.play.policy import Policy
from polymode.play.preprocessing import Preprocessor
from polymode.play.wrappers import playable, unwrapped
from polymode.runs.config import misfit
from polymode.spec import Scales, Spec
from polymode.stored import by_name

# A mixer takes no part in acting.
MIXER = ".mixer."


def placed(
    policy: Policy, env: Env | None, options: Mapping[str, Any] | None
) -> tuple[Policy, Rules]:
    """The run's own environment or `env`, with other `options`; and the policy, fitted to it."""
    definition, rules = policy._config.opened(env, options)
    return fitted(policy, definition, rules.spec), rules


def fitted(policy: Policy, definition: Definition, spec: Spec) -> Policy:
    """Agent i takes the identity, or the network, of agent `i mod n` of the n that were trained."""
    config = policy._config
    old, new, cause = (
        Layout.of(config.spec),
        Layout.of(spec),
        misfit(definition.name, spec, config.spec),
    )
    structured = config.settings.encoder == "structured"
    moved = structured and old.sets and new.sets and _spans(old) != _spans(new)
    if not cause and not moved:
        return policy
    cause = cause or f"The policy does not fit {definition.name}: its entities lie elsewhere."
    if not structured:
        advice = " One that is trained with encoder=structured plays with any number of entities."
        raise UsageError(cause + advice * bool(old.sets))
    kinds = ((own.action_kind, own.turn_based) for own in (spec, config.spec))
    if len(set(kinds)) > 1 or _form(old) != _form(new):
        raise UsageError(
            f"{cause} Only the numbers of agents and entities may differ, and it shows "
            f"{_form(new)} in place of {_form(old)}."
        )

    entries = _counterparts(old, new)
    scales = config.scales
    if scales and not scales.byte_scale:
        scales = _rescaled(scales, entries)
    # The run's own consent and classes, in the other environment.
    config = replace(config, environment=definition, spec=spec, scales=scales)
    preprocessor = Preprocessor.of(config)
    actor, statistics = unwrapped(policy._actor)
    like = config.new_method(preprocessor.task).actor_shapes()
    actor = _resized(actor, like, policy.spec.agents, cause)
    if statistics is not None:
        obs = jax.tree.map(lambda x: x[entries] if x.ndim else x, statistics.obs)
        statistics = statistics._replace(obs=obs)
    actor = playable(preprocessor, with_statistics(actor, statistics))
    return Policy(config, preprocessor, actor, policy.steps)


def _spans(layout: Layout) -> list[tuple[int, int]]:
    return [(own.start, own.end) for own in layout.sets]


def _form(layout: Layout) -> str:
    """What must stay the same."""
    parts = [f"{own.name} of size {own.size}" for own in layout.sets]
    parts += [f"a {x.height} × {x.width} × {x.channels} grid" for x in layout.grids]
    return ", ".join([*parts, f"{sum(b - a for a, b in layout.plain)} other entries"])


def _counterparts(old: Layout, new: Layout) -> np.ndarray:
    """For each entry of the new observation, one of the old that means the same."""
    before, after = old.channels(), new.channels()
    channels, firsts = np.unique(before, return_index=True)
    entries = firsts[np.searchsorted(channels, after)]
    entries[after < 0] = np.flatnonzero(before < 0)
    return entries


def _rescaled(scales: Scales, entries: np.ndarray) -> Scales:
    def picked(values: tuple[float, ...]) -> tuple[float, ...]:
        return tuple(np.array(values)[entries].tolist())

    running = scales.running and replace(scales.running, obs_floor=picked(scales.running.obs_floor))
    return replace(
        scales,
        obs_centre=picked(scales.obs_centre),
        obs_size=picked(scales.obs_size),
        running=running,
    )


def _resized(actor: Actor, like: Actor, agents: int, cause: str) -> Actor:
    trained, leaves = by_name(actor), []
    for name, wanted in by_name(like).items():
        own = trained.get(name)
        if own is not None and own.shape == wanted.shape:
            leaves.append(own)
        elif MIXER in name:
            leaves.append(jnp.zeros(wanted.shape, wanted.dtype))
        elif own is not None and own.shape == (agents, *wanted.shape[1:]):
            leaves.append(own[np.arange(wanted.shape[0]) % agents])
        else:
            raise UsageError(f"{cause} The size of its {name} depends on the team or its actions.")
    return jax.tree.unflatten(jax.tree.structure(like), leaves)
