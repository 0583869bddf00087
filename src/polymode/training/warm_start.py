"""Starting a run from another run's weights."""

import json
from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from polymode.errors import UsageError
from polymode.methods.base import VALUE_SCALE
from polymode.nets.actors.base import Actor
from polymode.nets.scaling import InputStatistics
from polymode.play.policy import open_policy
from polymode.play.preprocessing import Preprocessor
from polymode.play.transfer import MIXER, fitted
from polymode.play.wrappers import unwrapped
from polymode.runs import tensors
from polymode.runs.config import Origin, RunConfig
from polymode.runs.consent import OWN, Consent
from polymode.runs.folder import CHECKPOINT, CONFIG, RunFolder
from polymode.spec import Running, Scales
from polymode.stored import by_name
from polymode.training.program import Program

# The settings that decide the shapes of a policy's weights.
_SHAPING = "network", "width", "depth", "encoder", "sharing", "features", "recall", "dueling"


class WarmStart(NamedTuple):
    config: RunConfig
    # The copied tensors, by their paths in the new run's learner.
    weights: bytes


class _Learner:
    """The layout of a run's learner. It needs no environment."""

    def __init__(self, config: RunConfig) -> None:
        self.method = method = config.new_method(Preprocessor.of(config).task)
        learner = method.state_shapes()
        self.shapes = {path: leaf.shape for path, leaf in by_name(learner).items()}
        self.paths = jax.tree.unflatten(jax.tree.structure(learner), list(self.shapes))
        # For each part: from a tensor's path inside the part to its path in the learner.
        parts = {name: by_name(part) for name, part in method.parts(self.paths).items()}
        self.parts = {name: paths for name, paths in parts.items() if paths}

    def layout(self, part: str) -> dict[str, tuple[int, ...]]:
        return {inner: self.shapes[path] for inner, path in self.parts.get(part, {}).items()}


def warm_start(
    run: str | PathLike[str], config: RunConfig, asked: Mapping[str, Any], consent: Consent = OWN
) -> WarmStart:
    """What a new run takes from `run`. `asked` holds the environment options that the user set."""
    policy, folder = open_policy(run, consent=consent), RunFolder(run)
    config, trained = config.following(policy._config, _SHAPING), policy
    policy = fitted(policy, config.environment, config.spec)
    source = policy._config
    old, new = _Learner(source), _Learner(config)
    main = next(iter(new.parts))
    if old.layout(main) != new.layout(main):
        raise _misfit(folder.path, source, config)
    theirs, ours = (
        f"version {c.features_version} of {type(c.features()).__name__}" for c in (source, config)
    )
    if theirs != ours:
        raise UsageError(
            f"Cannot start from {folder.path}: it reads {theirs}, and this run {ours}."
        )
    actor, statistics = unwrapped(policy._actor)
    scales = source.scales if statistics is None else as_scales(statistics, source.scales)
    scales = _input_scales(scales, config, asked)

    actor_paths = jax.tree.leaves(old.method.actor(old.paths))
    arrays = dict(zip(actor_paths, jax.tree.leaves(actor), strict=True))
    if policy is not trained:
        arrays = {path: array for path, array in arrays.items() if MIXER not in path}
    elif folder.has(CHECKPOINT):
        saved = tensors.read_arrays(folder.path / CHECKPOINT, source)[0]
        arrays |= {name.removeprefix("state.learner."): array for name, array in saved.items()}

    def fits(part: str) -> bool:
        if part == VALUE_SCALE and _value_scale(config) not in (0, _value_scale(source)):
            return False
        return old.layout(part) == new.layout(part) and all(
            path in arrays and arrays[path].shape == old.shapes[path]
            for path in old.parts[part].values()
        )

    copied = [part for part in new.parts if fits(part)]
    if main not in copied:
        raise UsageError(f"{folder.path / CHECKPOINT} is damaged: it does not fit {CONFIG}.")
    weights = {
        path: arrays[old.parts[part][inner]]
        for part in copied
        for inner, path in new.parts[part].items()
    }
    fresh = tuple(part for part in new.parts if part not in copied)
    copied += ["input scales"] * (scales is not None)
    origin = Origin(str(folder.path), policy.steps, tuple(copied), fresh)
    return WarmStart(replace(config, scales=scales, init=origin), tensors.encode(weights, {}))


def actor_weights(config: RunConfig, actor: Actor) -> bytes:
    """As `WarmStart.weights`, for an actor that was made for this run."""
    learner = _Learner(config)
    paths = jax.tree.leaves(learner.method.actor(learner.paths))
    return tensors.encode(dict(zip(paths, jax.tree.leaves(actor), strict=True)), {})


def with_weights(program: Program, learner: Any, path: Path) -> Any:
    """A new learner, with the tensors that `warm_start` chose."""
    arrays, leaves = tensors.read_arrays(path, program.config)[0], by_name(learner)
    for name, array in arrays.items():
        if name not in leaves or leaves[name].shape != array.shape:
            raise UsageError(f"{path} is damaged: {name} does not fit the run's config.")
        leaves[name] = jnp.array(array)
    return program.method.restarted(
        jax.tree.unflatten(jax.tree.structure(learner), leaves.values())
    )


def _value_scale(config: RunConfig) -> float:
    return getattr(config.settings, "value_scale", 0)


def as_scales(statistics: InputStatistics, start: Any) -> Scales:
    obs, state = jax.tree.map(lambda x: tuple(x.tolist()) if x.ndim else float(x), statistics)
    running = Running(obs.floor, obs.rows, state.floor, state.rows, start.running.by_channel)
    return Scales(obs.units.centre, obs.units.size, state.units.centre, state.units.size, running)


def _input_scales(
    scales: Scales | None, config: RunConfig, asked: Mapping[str, Any]
) -> Scales | None:
    """The source's, because the weights were trained on inputs in those units."""
    if "scale_inputs" in asked and (scales is None) != (config.scales is None):
        raise UsageError(
            f"The weights for --init were trained on {'scaled' if scales else 'unscaled'} inputs, "
            "so scale_inputs cannot change. Leave it out."
        )
    size = config.spec.state_size
    if scales is None or scales.byte_scale or size == len(scales.state_size):
        return scales
    own = config.scales
    if own is None or own.byte_scale:
        own = Scales((), (), (0.0,) * size, (1.0,) * size)
    scales = replace(scales, state_centre=own.state_centre, state_size=own.state_size)
    if scales.running is None:
        return scales
    fresh = own.running or Running((), 0, (0.0,) * size, 1)
    running = replace(scales.running, state_floor=fresh.state_floor, state_rows=fresh.state_rows)
    return replace(scales, running=running)


def _misfit(path: Path, source: RunConfig, config: RunConfig) -> UsageError:
    differing = [
        f"{name}={json.dumps(theirs) if isinstance(theirs, bool) else theirs}"
        for name in _SHAPING
        if (theirs := getattr(source.settings, name, None)) is not None
        and getattr(config.settings, name, theirs) != theirs
    ]
    advice = [f"the method {source.method_code or source.method}"] * (
        source.method != config.method
    )
    advice += [f"--set {' '.join(differing)}"] * bool(differing)
    return UsageError(
        f"Cannot start from {path}: its {source.method} policy has other layers or sizes than "
        f"this {config.method} one. Use {' with '.join(advice) or source.environment.name}."
    )
