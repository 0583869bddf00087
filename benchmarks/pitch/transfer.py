"""Policies that are trained in the model, played in the engine and then trained on there."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.ledger import Figures
from benchmarks.pitch.rounds import LEDGER, THREE
from polymode.envs.pitch.scenarios import SCENARIOS

EPISODES, EVAL_SEED = 200, 1
PLAYS = {"pitch": ["pitch"], "football": ["football"], "greedy": ["football", "--greedy"]}
# By kind of scenario, about as many as the engine plays in 15 CPU-minutes.
ENGINE_STEPS = {"three": 150_000, "two": 170_000, "eleven": 50_000}
WEAK_STEPS = 400_000, 1_000_000


def played(folder: Path, family: str, name: str, *more: object) -> Figures:
    options = "--env", f"{family}:{name}", "--episodes", EPISODES, "--seed", EVAL_SEED, *more
    found = LEDGER.answer("eval", folder, *options)
    return {key: round(found[key], 3) for key in ("win_rate", "passes")}


def scores(folder: Path, name: str, *options: object) -> Figures:
    return {
        label: played(folder, family, name, *more, *options)
        for label, (family, *more) in PLAYS.items()
    }


def measured(command: str, name: str, more: tuple, seed: int, folder: Path) -> Figures:
    return LEDGER.trained(command, seed, folder, *more) | scores(folder, name)


def _commands(name: str) -> tuple[str, str]:
    """Training in the model, and then from its weights in the engine."""
    kind = SCENARIOS[name].kind
    networks = f"width=64 critic_width={64 if kind == 'eleven' else 128} gamma=0.999 gae_lambda=0.8"
    settings = f"{networks} lr=0.0005 barrier=0.001 evals=1 workers=1"
    return (
        f"train pitch:{name} pg-id",
        f"train football:{name} pg-id --steps {ENGINE_STEPS[kind]} --set {settings}",
    )


def _continued(name: str, seed: int, folder: Path) -> Figures:
    """The model's run is trained again if only its figures were kept."""
    (first, second), start = _commands(name), LEDGER.out / f"0-{name}-{seed}"
    LEDGER.trained(first, seed, start)
    return measured(second, name, ("--init", start), seed, folder)


def _cut_short(name: str) -> list[str]:
    """Weak policies, which show whether the model ranks teams as the engine does."""
    return [f"{_commands(name)[0]} --steps {steps}" for steps in WEAK_STEPS if name == THREE]


def run(names: list[str], seeds: list[int], stages: int) -> None:
    for seed in seeds:
        for name in (own for own in names if seed == 0 or own == THREE):
            first, second = _commands(name)
            LEDGER.fill(first, seed, f"0-{name}", partial(measured, first, name, (), seed))
            if stages > 1:
                LEDGER.fill(second, seed, f"1-{name}", partial(_continued, name, seed))
            for number, command in enumerate(_cut_short(name) * (seed == 0)):
                measure = partial(measured, command, name, (), seed)
                LEDGER.fill(command, seed, f"weak-{number}", measure)


def table(names: list[str]) -> Iterator[tuple]:
    heads = "Goals in the model", "In the engine", "There, greedy", "Passes there"
    yield "Scenario", "Trained in", *heads, "CPU-minutes"
    for name in names:
        for command in *_cut_short(name), *_commands(name):
            stage = "The model" if "pitch:" in command else "Then the engine"
            if runs := LEDGER.runs(command):
                yield (
                    f"`{name.removeprefix('academy_')}`",
                    f"{stage}, {round(runs[0]['steps'], -4):,} steps",
                    *(", ".join(f"{x[own]['win_rate']:.1%}" for x in runs) for own in PLAYS),
                    ", ".join(f"{x['football']['passes']:.1f}" for x in runs),
                    f"{max(x['cpu_seconds'] for x in runs) / 60:.1f}",
                )
