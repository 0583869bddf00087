"""The fit, in rounds: train in the model, play that policy in the engine, and fit again."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from safetensors.numpy import save

from benchmarks.ledger import Ledger
from benchmarks.pitch.fitting import Sample, fit
from benchmarks.pitch.recording import Games, Team, record, scripted, trained
from polymode.envs.pitch.laws import file_of, read_laws
from polymode.envs.pitch.scenarios import SCENARIOS
from polymode.files import write_atomically

LEDGER = Ledger("pitch")
THREE = "academy_3_vs_1_with_keeper"
SHIPPED = Path(__file__).parents[2] / "pretrained" / "football"
FINDING_STEPS, ROUND_STEPS = 32_000_000, 3_000_000
EVENTS = "events=2.5 events_variety=9"
# Long episodes need a longer credit, and the mix of counts settles only as the updates die away.
PATIENT = "gae_lambda=0.93 barrier=0.01 lr_final_share=0.002"
FINDING = f"pg-ar --steps {FINDING_STEPS} --set {EVENTS} {PATIENT}"
# By kind, the episodes of a scenario's scripted recording and of a round's.
EPISODES = {"three": (800, 300), "two": (250, 400), "eleven": (60, 100)}
# The steps of a recorded episode. A team that passes comes to its shot later.
LONGEST, LONGEST_PASSING = 160, 300
# Reported runs use lower seeds.
FIRST_SEED = 100
# The recording that the model is judged by.
UNSEEN = "unseen"


def _file(scenario: str, name: str) -> Path:
    return LEDGER.out / "games" / scenario / f"{name}.npz"


def recorded(
    scenario: str, name: str, team: Team, block: int, episodes: int, longest: int = LONGEST
) -> Path:
    """Its file, which is kept."""
    path = _file(scenario, name)
    if not path.exists():
        seeds = range(10_000 * block, 10_000 * block + episodes)
        games = record(scenario, team, seeds, longest)
        path.parent.mkdir(parents=True, exist_ok=True)
        np.savez_compressed(path, **games._asdict())
        print(scenario, name, f"scored in {games.won[games.last].mean():.0%}", flush=True)
    return path


def _samples(scenarios: list[str]) -> Iterator[Sample]:
    """Every kind also learns from the scripted games of 3 against 1, which try the most kicks."""
    for name in dict.fromkeys([*scenarios, THREE]):
        paths = (LEDGER.out / "games" / name).glob("*.npz" if name in scenarios else "scripted.npz")
        yield Sample(SCENARIOS[name], Games.read(x for x in sorted(paths) if x.stem != UNSEEN))


def _play_round(scenario: str, number: int) -> None:
    kind, command = SCENARIOS[scenario].kind, f"train pitch:{scenario} pg-id --steps {ROUND_STEPS}"
    run, last = (LEDGER.out / f"round-{own}-{scenario}" for own in (number, number - 1))
    # New teams lean on new faults of the model, but eleven need longer than a round to learn.
    start = ("--init", last) * (kind == "eleven" and number > 0)
    LEDGER.trained(command, FIRST_SEED + number, run, *start)
    recorded(scenario, f"round-{number}", trained(run), 10 + number, EPISODES[kind][1])


def _play_passing(number: int) -> None:
    """A passing game is dear to find, so later rounds go on with the first one's team."""
    run, name = LEDGER.out / "passing", f"passing-{number}"
    if not _file(THREE, name).exists():
        LEDGER.trained(f"train pitch:{THREE} {FINDING}", FIRST_SEED, run)
        LEDGER.polymode("resume", run, "--steps", FINDING_STEPS + number * ROUND_STEPS, "--quiet")
        recorded(THREE, name, trained(run), 100 + number, EPISODES["three"][1], LONGEST_PASSING)


def fit_in_rounds(kind: str, rounds: int, anew: bool) -> None:
    """The scenarios of that kind are fitted together, to every kept recording."""
    scenarios = [name for name, own in SCENARIOS.items() if own.kind == kind]
    for name in THREE, *scenarios:
        recorded(name, "scripted", scripted, 1, EPISODES[SCENARIOS[name].kind][0])
    if THREE in scenarios:
        recorded(THREE, "shipped", trained(SHIPPED), 2, 250)
    for number in range(rounds + 1):
        fitted = LEDGER.out / f"{kind}-{number}.fitted"
        if not fitted.exists():
            start = None if anew and number == 0 else read_laws(file_of(kind))
            laws = fit([*_samples(scenarios)], start=start, seed=number)
            write_atomically(file_of(kind), save(laws.tensors()))
            fitted.touch()
        for name in scenarios * (number < rounds):
            _play_round(name, number)
            if name == THREE:
                _play_passing(number)
