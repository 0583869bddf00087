"""Stepping through a JaxMARL environment's wrappers, without its automatic reset.

Wrappers hook into `step`, which replaces an episode's final observation with the next one's first.
`step_env` keeps that observation, which a truncation bootstraps from, but passes the wrappers by.
"""

from collections.abc import Callable
from inspect import getattr_static
from typing import Any

import jax

from polymode.randomness import new_key


def is_jaxmarl(env: Any) -> bool:
    return hasattr(env, "step_env") and hasattr(env, "agents")


def jaxmarl_class(env: Any, name: str) -> type | None:
    """The library's class of this name among the environment's own. It needs no import."""
    named = (kind for kind in type(env).__mro__ if kind.__name__ == name)
    return next((kind for kind in named if kind.__module__.startswith("jaxmarl.")), None)


def _copy_of(thing: Any, kind: type | None) -> Any:
    # `copy.copy` recurses without end in a wrapper's `__getattr__`.
    other: Any = object.__new__(kind or type(thing))
    vars(other).update(vars(thing))
    return other


def _defines(layer: Any, name: str) -> bool:
    """Itself, as opposed to passing the question on to what it wraps."""
    return getattr_static(layer, name, None) is not None


def _rank(layer: Any, name: str) -> int:
    """Lower for a method that is defined later, in a subclass or on the object."""
    holders = layer, *type(layer).__mro__
    return next((n for n, holder in enumerate(holders) if name in vars(holder)), len(holders))


class Layers:
    """Copies of an environment and its wrappers. The user's own objects stay as they are."""

    def __init__(self, env: Any) -> None:
        # Outermost first.
        self.all: list[Any] = []
        self._copies: dict[int, Any] = {}
        self._states: dict[int, Any] = {}
        self._reset_skipped = False
        self._has_own_step_env = _defines(env, "step_env") and (
            _rank(env, "step_env") <= _rank(env, "step")
        )
        self.outer = self._copied(env)

    def stepper(self, try_out: Callable[[Callable[..., Any]], Any]) -> tuple[Any, bool]:
        """The method to step with, and whether it shows an episode's final state."""
        outer = self.outer
        # Only tracing tells whether a `step` ends in the library's, or resets by its own means.
        try_out(outer.step)
        if self._reset_skipped:
            return outer.step, True
        if self._has_own_step_env:
            return outer.step_env, True
        return outer.step, False

    def depth_of(self, name: str) -> int:
        """Of the layer that answers for this attribute."""
        return next((n for n, layer in enumerate(self.all) if _defines(layer, name)), 0)

    def state_of(self, layer: Any, state: Any) -> Any:
        """A layer's own state, which a wrapper may have put inside one of its own."""
        if layer is self.outer:
            return state
        if id(layer) not in self._states:
            self._states[id(layer)] = jax.tree.structure(jax.eval_shape(layer.reset, new_key(0))[1])

        def fits(node: Any) -> bool:
            return bool(jax.tree.structure(node) == self._states[id(layer)])

        return next(filter(fits, jax.tree.leaves(state, is_leaf=fits)), state)

    def _copied(self, env: Any) -> Any:
        if id(env) in self._copies:
            return self._copies[id(env)]
        layer = self._copies[id(env)] = _copy_of(env, self._without_reset(env))
        self.all.append(layer)
        for name, value in vars(env).items():
            if not isinstance(value, type) and is_jaxmarl(value):
                vars(layer)[name] = self._copied(value)
        # A wrapper that hooks into one of the two must be met by whichever its caller uses.
        if not _defines(layer, "step") and _defines(layer, "step_env"):
            vars(layer)["step"] = lambda *given: self._step_only(layer, *given)
        elif not _defines(layer, "step_env") and _defines(layer, "step"):
            vars(layer)["step_env"] = layer.step
        return layer

    def _without_reset(self, env: Any) -> type | None:
        """Its class, with another `step` just above the library's, where `super()` finds it too."""
        base, kind = jaxmarl_class(env, "MultiAgentEnv"), type(env)
        if base is None:
            return None

        def step(layer: Any, key: Any, state: Any, actions: Any, reset_state: Any = None) -> Any:
            return self._step_only(layer, key, state, actions)

        no_reset = type("NoReset", (base,), {"step": step})
        return type(kind.__name__, (no_reset,) if kind is base else (kind, no_reset), {})

    def _step_only(self, layer: Any, key: Any, state: Any, actions: Any) -> Any:
        self._reset_skipped = True
        return layer.step_env(key, state, actions)
