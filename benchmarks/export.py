"""How often onnxruntime, without JAX, picks the actions that `policy.act` picks.

python -m benchmarks.export [RUN...]

Without runs, it checks every kind of policy, each with large random weights.
"""

import subprocess
import sys
import tempfile
from contextlib import nullcontext
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

import polymode
from benchmarks.harness import header, row
from polymode.envs.batching import Batch
from polymode.envs.checks import random_actions
from polymode.envs.pool.batch import HostedBatch
from polymode.envs.pool.hosted import Hosted
from polymode.envs.registry import open_environment
from polymode.nets.actors.q_team import QActor
from polymode.nets.actors.scaled import ScaledActor, with_statistics
from polymode.nets.scaling import InputStatistics
from polymode.play.preprocessing import Preprocessor
from polymode.randomness import new_key
from polymode.runs import tensors
from polymode.runs.config import RunConfig
from polymode.runs.folder import POLICY, RunFolder
from polymode.runs.options import split_options

OBSERVATIONS, GAMES = 10_000, 50
# Two continuous actions that are this close count as the same.
CLOSE = 1e-4

SPREAD, SPEAKER = "pettingzoo:mpe2.simple_spread_v4", "pettingzoo:mpe2.simple_speaker_listener_v4"
WAREHOUSE, FOOTBALL = "gym:rware:rware-tiny-2ag-v2", "football:academy_3_vs_1_with_keeper"
GRU, CONTINUOUS = {"network": "gru"}, {"env.continuous_actions": True}
KINDS: list[tuple[str, str, dict[str, Any]]] = [
    ("permutation:4", "pg-ar", {"order": "random"}),
    ("bridge", "pg-shared", {}),
    ("bridge", "happo", GRU),
    ("smax:2s3z", "pg-id", {}),
    ("smax:2s3z", "pg-ind", GRU | {"encoder": "attention"}),
    ("smax:2s3z", "pg-ar", {"encoder": "attention", "order": "random"}),
    ("smax:2s3z", "pg-ar", GRU | {"encoder": "flat", "order": "fixed"}),
    ("smax:2s3z", "qmix", GRU | {"dueling": True}),
    ("smax:2s3z", "cds", {}),
    ("smax:2s3z", "sad", {}),
    ("smax:2s3z", "maddpg", {}),
    ("hanabi:2", "pg-id", {}),
    ("hanabi:2", "pg-ar", {}),
    ("hanabi:3", "sad", {}),
    ("hanabi:4", "pg-ind", {}),
    ("hanabi:5", "pqn", GRU),
    (SPREAD, "ippo", {}),
    (SPREAD, "pg-ar", CONTINUOUS | {"order": "random"}),
    (SPEAKER, "pg-ind", CONTINUOUS | GRU),
    (SPEAKER, "maddpg", CONTINUOUS),
    (WAREHOUSE, "pg-id", {"env.msg_bits": 2}),
    (WAREHOUSE, "pg-ar", {"env.msg_bits": 2}),
    (FOOTBALL, "pg-id", {}),
    (FOOTBALL, "pg-ar", {"encoder": "attention"}),
]


class Agreement(NamedTuple):
    # Steps of a game on which any agent's action differs.
    differing: int
    # The most that a differing greedy action fell short of the best, in logits or values.
    widest_tie: float
    # The largest difference in a continuous action.
    action_error: float
    memory_error: float
    # Joint actions among the answers, to show that the check has something to get wrong.
    variety: int


def random_run(path: Path, env: Any, method: str, **options: Any) -> Path:
    """A run folder with a policy whose every weight and bias matters."""
    env_options, settings = split_options(options)
    config = RunConfig.resolve(*open_environment(env, env_options), method, settings)
    rng = np.random.default_rng(0)

    def random_like(weights: Any) -> np.ndarray:
        inputs = weights.shape[1] if weights.ndim == 3 else 100
        return np.float32(rng.normal(0, inputs**-0.5, weights.shape))

    actor = config.entry.build(Preprocessor.of(config).task, config.settings).actor_shapes()
    statistics = InputStatistics.starting_at(config.scales)
    actor = with_statistics(jax.tree.map(random_like, actor), statistics)
    folder = RunFolder(path)
    with folder.locked():
        folder.create(config, overwrite=True)
        folder.write(POLICY, tensors.encode(actor, {"steps": 0}))
    return path


def record(policy: polymode.Policy, env: Any = None, count: int = GAMES) -> dict[str, np.ndarray]:
    """`[step, game]` of the policy's own play; a tenth of the actions are random."""
    rules, rng, rows = policy._config.rules(env), np.random.default_rng(0), []
    hosted = isinstance(rules, Hosted)
    with HostedBatch(rules, count) if hosted else nullcontext(Batch(rules, count)) as games:
        (state, seen), first, memory = games.reset(0), np.ones(count, bool), None
        for step in range(OBSERVATIONS // count):
            obs, legal = np.asarray(seen.obs, np.float32), np.asarray(seen.legal)
            rows.append({"obs": obs, "legal": legal, "first": first})
            actions, memory = policy.act(obs, legal, _blanked(memory, first), seed=step)
            explores = rng.random(count) < 0.1
            actions[explores] = random_actions(policy.spec, legal, rng)[explores]
            state, seen, outcome = games.step(state, actions)
            first = np.asarray(outcome.terminated) | np.asarray(outcome.truncated)
    return {name: np.stack([one[name] for one in rows]) for name in rows[0]}


def _blanked(memory: np.ndarray | None, first: np.ndarray) -> np.ndarray | None:
    return None if memory is None else np.where(first[:, None, None], 0, memory)


def noise_of(policy: polymode.Policy, steps: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """What `act` draws on each step when its seed is the step's number."""

    @jax.jit
    def draw(obs: Any, legal: Any, seed: Any) -> Any:
        return policy._actor.draw(policy._view(obs, legal), new_key(seed))

    seeds = range(len(steps["obs"]))
    drawn = [draw(steps["obs"][0], steps["legal"][0], np.uint32(seed)) for seed in seeds]
    named = zip(("noise", "order_noise", "latent_noise"), zip(*drawn, strict=True), strict=True)
    return {name: np.stack(values) for name, values in named if values[0] is not None}


def answers_of(model: Path, steps: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Noise that `steps` lacks is zeros."""
    recorded, answers = model.with_name("steps.npz"), model.with_name("answers.npz")
    np.savez(recorded, **steps)
    player = Path(__file__).with_name("onnx_player.py")
    subprocess.run([sys.executable, "-P", player, model, recorded, answers], check=True)
    return dict(np.load(answers))


def agreement(
    policy: polymode.Policy, model: Path, steps: dict[str, np.ndarray], greedy: bool
) -> Agreement:
    """Each side carries its own memory."""
    answers = answers_of(model, steps if greedy else steps | noise_of(policy, steps))
    actions, memories, memory, widest = [], [], None, 0.0
    for step, (obs, legal, first) in enumerate(zip(*steps.values(), strict=True)):
        before = _blanked(memory, first)
        chosen, memory = policy.act(obs, legal, before, seed=step, greedy=greedy)
        actions.append(chosen)
        memories.append(memory)
        theirs = answers["actions"][step]
        if greedy and policy.spec.action_kind == "discrete" and (chosen != theirs).any():
            widest = max(widest, _regret(policy, obs, legal, before, theirs))
    errors = np.abs(answers["actions"] - actions).reshape(OBSERVATIONS, -1).max(-1)
    return Agreement(
        int((~(errors <= CLOSE)).sum()),
        widest,
        float(errors.max()) if policy.spec.action_kind == "continuous" else 0.0,
        0.0 if memory is None else float(np.abs(answers["next_memory"] - memories).max()),
        len(np.unique(answers["actions"].reshape(OBSERVATIONS, -1), axis=0)),
    )


def _regret(policy: polymode.Policy, obs: Any, legal: Any, memory: Any, theirs: Any) -> float:
    """By the JAX network's own logits or values, how far those actions fall short of the best."""
    actor, view = policy._actor, policy._view(obs, legal)
    actions = np.take_along_axis(theirs, np.asarray(view.agent), 1)
    memory = actor.blank_memory(len(obs)) if memory is None else policy._memory.unpack(memory)
    if isinstance(actor, ScaledActor):
        actor, view = actor.actor, actor.inputs(view)
    if isinstance(actor, QActor):
        scores = actor.team.step(view, memory)[0].q
    else:
        places = np.broadcast_to(np.arange(actions.shape[1]), actions.shape)
        views, taken, places = jax.tree.map(lambda x: x[None], (view, actions, places))
        network = getattr(actor, "network", actor)
        scores = network.distributions(views, memory, taken, places).log_probs[0]
    best = np.where(view.legal, scores, -np.inf).max(-1)
    return float(
        (best - np.take_along_axis(np.asarray(scores), actions[..., None], -1)[..., 0]).max()
    )


def report(run: Path, label: str, scratch: Path) -> None:
    policy, model = polymode.load(run), polymode.export(run, scratch / "policy.onnx")
    steps = record(policy)
    greedy = agreement(policy, model, steps, greedy=True)
    sampled = agreement(policy, model, steps, False) if noise_of(policy, steps) else None
    figures = greedy.widest_tie, greedy.action_error, greedy.memory_error
    differing = greedy.differing, "-" if sampled is None else sampled.differing
    sizes = (f"{figure:.0e}" if figure else "-" for figure in figures)
    row(f"`{policy.env}`", f"`{policy.method}` {label}", *differing, *sizes, greedy.variety)


def main(runs: list[str]) -> None:
    header(
        "Environment",
        "Policy",
        f"Greedy steps that differ, of {OBSERVATIONS:,}",
        "Sampled",
        "Widest tie",
        "Action error",
        "Memory error",
        "Joint actions seen",
    )
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        for run in runs:
            report(Path(run), f"after {polymode.load(run).steps:,} steps", scratch)
        for env, method, options in () if runs else KINDS:
            if env == FOOTBALL and find_spec("gfootball") is None:
                print("Football is left out: `make football` builds it.", file=sys.stderr)
                continue
            label = " ".join(f"{key}={value}" for key, value in options.items())
            report(random_run(scratch / "run", env, method, **options), label, scratch)


if __name__ == "__main__":
    main(sys.argv[1:])
