"""The fit, in rounds: train in the model, play that policy in the engine, and fit again."""

from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from benchmarks.ledger import Ledger
from benchmarks.pitch.fitting import Sample, fit
from benchmarks.pitch.recording import Games, Team, record, scripted, trained
from polymode.envs.pitch.laws import FITTED, read_laws
from polymode.envs.pitch.scenarios import SCENARIOS

LEDGER = Ledger("pitch")
THREE = "academy_3_vs_1_with_keeper"
SHIPPED = Path(__file__).parents[2] / "pretrained" / "football"
# The steps of a recorded episode, and of a round's training.
LONGEST, STEPS = 160, 3_000_000
# Reported runs use lower seeds.
FIRST_SEED = 100
# The recording that the model is judged by.
UNSEEN = "unseen"


def recorded(scenario: str, name: str, team: Team, block: int, episodes: int) -> Path:
    """Its file, which is kept. With 11 a side, a third of the episodes cost as much."""
    path = LEDGER.out / "games" / scenario / f"{name}.npz"
    if not path.exists():
        episodes //= 3 if SCENARIOS[scenario].agents > 3 else 1
        seeds = range(10_000 * block, 10_000 * block + episodes)
        games = record(scenario, team, seeds, LONGEST)
        path.parent.mkdir(parents=True, exist_ok=True)
        np.savez_compressed(path, **games._asdict())
        print(scenario, name, f"scored in {games.won[games.last].mean():.0%}", flush=True)
    return path


def _sample(scenario: str) -> Sample:
    paths = sorted((LEDGER.out / "games" / scenario).glob("*.npz"))
    return Sample(SCENARIOS[scenario], Games.read(x for x in paths if x.stem != UNSEEN))


def fit_in_rounds(scenarios: list[str], rounds: int, anew: bool) -> None:
    """All six are fitted together, to every kept recording. Only `scenarios` are trained in."""
    for name in SCENARIOS:
        recorded(name, "scripted", scripted, 1, 800 if name == THREE else 120)
    recorded(THREE, "shipped", trained(SHIPPED), 2, 250)
    samples = {name: _sample(name) for name in SCENARIOS}
    for number in range(rounds + 1):
        laws = LEDGER.out / f"laws-{number}.safetensors"
        if not laws.exists():
            start = None if anew and number == 0 else read_laws(FITTED)
            save_file(fit([*samples.values()], start=start, seed=number).tensors(), laws)
        FITTED.write_bytes(laws.read_bytes())
        for name in scenarios * (number < rounds):
            run = LEDGER.out / f"round-{number}-{name}"
            LEDGER.trained(f"train pitch:{name} pg-id --steps {STEPS}", FIRST_SEED + number, run)
            recorded(name, f"round-{number}", trained(run), 3 + number, 300)
            samples[name] = _sample(name)
