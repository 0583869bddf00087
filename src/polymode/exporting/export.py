"""Writing a run's policy as an ONNX file."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

import polymode
from polymode.errors import UsageError, whole_number
from polymode.exporting.description import COMMUNICATION
from polymode.extras import require
from polymode.files import as_path, write_output
from polymode.nets.actors.base import Noise
from polymode.nets.actors.q_team import QActor
from polymode.nets.actors.sequence import SequenceActor
from polymode.play.policy import Policy, open_policy
from polymode.play.recalling import playing_alone
from polymode.play.wrappers import unwrapped
from polymode.randomness import new_key
from polymode.runs.consent import Consent, GivenCode

if TYPE_CHECKING:
    import onnx

# An ONNX file is one protobuf message.
MAX_BYTES = 2 * 10**9
# The inputs for the fields of `Noise`.
_NOISES = "noise", "order_noise", "latent_noise"


def export(
    run: str | PathLike[str],
    out: str | PathLike[str],
    *,
    greedy: bool = False,
    best: bool = False,
    strategy: int | None = None,
    agent: int | None = None,
    code: GivenCode = None,
    trust: bool = False,
) -> Path:
    """Write the run's policy to `out` as ONNX, and return that path.

    A stochastic policy takes its noise as an input, unless `greedy` is set. `strategy` picks one of
    a `discover` run's. With `agent`, the file holds that agent alone, and has no agent axis.
    """
    path = as_path("out", out)
    if path.suffix.lower() != ".onnx":
        raise UsageError(f"A policy is exported as a .onnx file, not as {path}.")
    require("onnx", "Exporting")
    policy = open_policy(run, best, Consent(code, trust)).pinned(strategy)
    if agent is not None:
        agent = whole_number("agent", agent, 0, policy.spec.agents - 1)
        if needs := communication(policy):
            raise UsageError(f"No agent can play alone. {COMMUNICATION[needs]}")
    content = onnx_model(policy, bool(greedy), agent).SerializeToString()
    write_output(path, content)
    return path


def communication(policy: Policy) -> str | None:
    """What its agents must tell one another, as a key of `COMMUNICATION`."""
    if policy.strategies:
        return "strategy"
    actor, spec = unwrapped(getattr(policy._actor, "actor", policy._actor))[0], policy.spec
    if spec.agents == 1:
        return None
    if isinstance(actor, QActor) and actor.team.announces:
        return "announcements"
    if spec.turn_based or not actor.autoregressive:
        return None
    return "observations" if isinstance(actor, SequenceActor) else "actions"


def onnx_model(policy: Policy, greedy: bool, agent: int | None = None) -> "onnx.ModelProto":
    from polymode.exporting.translation import translate

    actor, preprocessor, layout = policy._actor, policy._preprocessor, policy._memory
    actor = actor if agent is None else playing_alone(actor)
    if (size := sum(leaf.nbytes for leaf in jax.tree.leaves(actor))) > MAX_BYTES:
        raise UsageError(f"The policy takes {size / 1e9:.1f} GB, and an ONNX file holds 2 GB.")

    def one_game(**inputs: Array) -> dict[str, Array]:
        given = {name: value[None] for name, value in inputs.items()}
        view = policy._view(given["obs"], given["legal"] & policy.spec.all_legal())
        memory = layout.unpack(given["memory"]) if layout.size else actor.blank_memory(1)
        actions, memory = actor.play_given(view, memory, Noise(*map(given.get, _NOISES)))
        results = {"actions": preprocessor.team_actions(view, actions)[0]}
        packed = layout.pack(memory)
        return results | ({} if packed is None else {"next_memory": packed[0]})

    def one_agent(**own: Array) -> dict[str, Array]:
        # No row bears on another, so every seat may as well get this one.
        team = {name: jnp.broadcast_to(own[name], like.shape) for name, like in inputs.items()}
        team["legal"] &= (np.arange(policy.spec.agents) == agent)[:, None]
        return {
            name: rows[agent if len(rows) > 1 else 0] for name, rows in one_game(**team).items()
        }

    inputs = _inputs(policy, greedy)
    rows = {name: jax.ShapeDtypeStruct(x.shape[1:], x.dtype) for name, x in inputs.items()}
    if agent is not None and layout.size and layout.rows != preprocessor.task.seats:
        raise UsageError("No agent can play alone, because the team has one memory.")
    model = translate(one_game, inputs) if agent is None else translate(one_agent, rows)
    model.producer_name, model.producer_version = "polymode", polymode.__version__
    noise = "normal" if policy.spec.action_kind == "continuous" else "gumbel"
    notes = {"env": policy.env, "method": policy.method, "steps": str(policy.steps)}
    notes["communication"] = communication(policy) or "none"
    notes |= {} if agent is None else {"agent": str(agent)}
    for key, value in (notes | {"noise": noise if "noise" in inputs else "none"}).items():
        # A file's name can hold bytes that are not UTF-8, which protobuf refuses.
        model.metadata_props.add(key=key, value=value.encode(errors="replace").decode())
    return model


def _inputs(policy: Policy, greedy: bool) -> dict[str, jax.ShapeDtypeStruct]:
    """One game's inputs, in the file's order."""
    spec, actor = policy.spec, policy._actor
    obs, legal = (1, spec.agents, spec.obs_size), (1, spec.agents, spec.actions)

    def examples() -> tuple:
        seen = jnp.zeros(obs), jnp.zeros(legal, bool)
        memory = policy._memory.pack(actor.blank_memory(1))
        return *seen, memory, *(Noise() if greedy else actor.draw(policy._view(*seen), new_key(0)))

    names = "obs", "legal", "memory", *_NOISES
    return {
        name: jax.ShapeDtypeStruct(like.shape[1:], np.dtype(like.dtype))
        for name, like in zip(names, jax.eval_shape(examples), strict=True)
        if like is not None
    }
