"""Default settings and step budgets, for tasks that bring none of their own."""

from math import prod
from typing import Any

from polymode.envs.simulator import ASSUMED_LIMIT
from polymode.layout import Layout
from polymode.spec import Spec


class Presets(dict[str, dict[str, Any]]):
    """From "all", a group of methods or a method's name, to settings. The later of those wins."""


# Starts hot enough to find every mode and cools until only the best are left.
EVERY_MODE = {"entropy": 0.0, "joint_entropy": 0.5, "joint_entropy_final_share": 0.002}
# Over a long horizon an action's effect drowns in the critic's error, and the actors saturate.
MADDPG = {
    "optimizer": "adam",
    "gamma": 0.9,
    "lr": 3e-3,
    "logit_penalty": 0.01,
    "updates": 16,
    "batch_size": 16,
    "critic_width": 128,
}
# A game this short is learned by small networks in a few seconds.
SHORT_EPISODE = 10
BRIEF_EPISODE, LONG_EPISODE = 50, 100
# Where units meet other units, the best play may begin with a manoeuvre of the whole team.
OPENING = 0.6
ROLLOUT_BYTES, REPLAY_BYTES = 2 * 10**8, 10**9


def _step_bytes(spec: Spec) -> int:
    return 4 * (spec.agents * spec.obs_size + spec.state_size)


def one_step_presets(spec: Spec) -> Presets:
    cells = prod(spec.action_counts)
    large, huge = cells > 5000, cells > 10**8
    return Presets(
        {
            "all": {"steps": 400_000, "rollout": 1, "depth": 1, "lr": 3e-3},
            "pg": {
                "steps": 3_000_000 if huge else 1_000_000 if large else 400_000,
                "num_envs": 1024 if huge else 512,
                "epochs": 1,
                "minibatches": 1,
                "critic_width": 8,
                "critic_depth": 1,
            },
            "pg-ar": EVERY_MODE,
            "value": {
                "steps": 1_000_000 if large else 300_000,
                "num_envs": 256,
                "epsilon_decay": 0.5,
            },
            "replay": {"batch_size": 256, "updates": 1, "buffer_steps": 50_000},
            "pqn": {"epochs": 1, "minibatches": 1},
            "cds": {"intrinsic_final_share": 0.0},
        }
    )


def _by_observation(spec: Spec) -> Presets:
    """One set of defaults for grids, one for entity sets and one for plain vectors."""
    layout = Layout.of(spec)
    if layout.grids:
        every: dict[str, Any] = {"lr": 6e-3, "gamma": 0.98}
        # A team settles into the first routine that works, unless it is kept trying others.
        pg: dict[str, Any] = {"entropy": 0.1}
    elif layout.sets:
        every = {"lr": 4e-3, "rollout": 16}
        pg = {"critic_width": 128, "critic_depth": 3, "gae_lambda": 0.8, "entropy": 0.03}
    else:
        # Nothing but these layers relates the entries to one another.
        every = {"width": 128, "depth": 3, "lr": 6e-3, "rollout": 16, "gamma": 0.98}
        pg = {"critic_width": 128, "critic_depth": 3, "gae_lambda": 0.8, "entropy": 0.02}
        if spec.max_steps <= BRIEF_EPISODE:
            # Looking further ahead than an episode lasts only adds noise.
            every["gamma"] = 0.95
            pg |= {"lr": 8e-3, "gae_lambda": 0.7, "entropy": 0.01}
    if spec.action_kind == "continuous":
        pg["entropy"] = 0.003
    # At the rate for plain vectors, their deeper networks collapse to one action.
    deep = {} if layout.structured else {name: {"lr": 2e-3} for name in ("mat", "sable")}
    return Presets(
        {
            **deep,
            "all": every | {"optimizer": "muon", "eval_share": 0.1},
            "pg": pg | {"epochs": 1},
            "value": {"lr": 2e-3},
            "pqn": {"rollout": 32, "minibatches": 8, "td_lambda": 0.85, "epsilon_decay": 0.1},
            "replay": {
                "rollout": 16,
                "n_step": 8,
                "td_lambda": 0.7,
                "buffer_steps": min(100_000, REPLAY_BYTES // _step_bytes(spec) + 1),
            },
            "maddpg": MADDPG,
        }
    )


def _games(spec: Spec, most: int) -> int:
    """Fewer where a rollout of large images would fill the memory."""
    while most > 8 and most * 32 * _step_bytes(spec) > ROLLOUT_BYTES:
        most //= 2
    return most


def hosted_presets(spec: Spec) -> Presets:
    """Steps are dear here, so each is learned from more often."""
    presets, games = _by_observation(spec), _games(spec, 64)
    presets["all"] |= {"steps": 1_000_000, "num_envs": games, "eval_episodes": 128, "evals": 5}
    presets["pg"] |= {"epochs": 2, "rollout": 32}
    presets["pg-ar"] = {"joint_entropy": 0.0}
    return presets


def compiled_presets(spec: Spec) -> Presets:
    if spec.max_steps == 1 and spec.action_kind == "discrete":
        return one_step_presets(spec)
    if spec.max_steps <= SHORT_EPISODE:
        return Presets(all={"steps": 1_000_000, "eval_share": 0.1})
    presets, layout = _by_observation(spec), Layout.of(spec)
    millions = 4 if layout.grids else 6
    if not layout.structured and spec.max_steps <= BRIEF_EPISODE:
        # Agents first divide the work by their IDs, and take about half a million episodes to
        # divide it by the situation.
        millions = min(max(spec.max_steps // 2, 6), 12)
    long = BRIEF_EPISODE < spec.max_steps < ASSUMED_LIMIT
    if layout.sets and not layout.grids and long and spec.action_kind == "discrete":
        presets["all"]["opening"] = OPENING
        # It would crowd the modes with episodes that the policy did not choose.
        presets["pg-ar"] = {"opening": 0.0}
    # Large teams and large observations get fewer steps, to stay within minutes.
    cost = max(-(-spec.agents // 5), -(-spec.agents * spec.obs_size // 3000))
    presets["all"] |= {"steps": max(millions // cost, 1) * 1_000_000, "num_envs": _games(spec, 128)}
    return presets


def _for_separate_learners(usual: dict[str, Any], spec: Spec) -> dict[str, Any]:
    """Each has an eighth of the usual games, so it learns more gently and for longer."""
    return {
        "separate": True,
        # A routine that one learner in six finds is then missed by one run in 40.
        "strategies": 20,
        "num_envs": 20 * _games(spec, 128) // 8,
        "steps": 5 * usual["steps"],
        "lr": round(usual.get("lr", 2e-3) / 3, 6),
        "entropy": round(0.3 * usual.get("entropy", 0.02), 6),
        "lr_final_share": 0.3,
        "entropy_final_share": 0.3,
        "shaping_decay": 1.0,
        # Routines that are repeated many times an episode differ widely in pace.
        "tolerance": 0.5,
    }


def with_discovery(presets: Presets, spec: Spec, hosted: bool) -> Presets:
    """`discover` needs more steps than one strategy does, and long episodes leave room for few."""
    plain = presets["all"] | presets.get("pg", {})
    steps = plain["steps"]
    usual: dict[str, Any] = {"steps": min(steps, 400_000) if hosted else min(2 * steps, 3_000_000)}
    if LONG_EPISODE < spec.max_steps < ASSUMED_LIMIT:
        few = {"steps": steps, "strategies": 8, "tolerance": 0.2}
        separate = presets.get("discover", {}).get("separate", not hosted)
        usual = _for_separate_learners(plain, spec) if separate else few
    if hosted and spec.action_kind != "continuous":
        # Each strategy sees few episodes, and would settle on whatever first paid.
        usual["entropy"] = 0.15
    presets["discover"] = usual | {"opening": 0.0} | presets.get("discover", {})
    return presets
