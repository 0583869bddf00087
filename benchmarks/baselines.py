"""Whether `qmix` and `pqn` reach their published SMAX figures, on the published inputs.

python -m benchmarks.baselines run|table [METHOD-MAP ...] [--seeds S ...]
"""

import json
from collections.abc import Iterator
from pathlib import Path
from statistics import mean

from benchmarks.ledger import Figures, Ledger, command_line, markdown, pairs_text
from polymode.stats import interquartile_mean
from polymode.study.budgets import TUNED

LEDGER = Ledger("baselines")
MAPS = (
    *("2s3z", "3s5z", "5m_vs_6m", "10m_vs_11m", "3s_vs_5z", "3s5z_vs_3s6z", "6h_vs_8z"),
    *("smacv2_5_units", "smacv2_10_units"),
)
STEPS = {"qmix": 5_000_000, "pqn": 10_000_000}
ROWS = {f"{method}-{name}": (method, name) for method in STEPS for name in MAPS}
EPISODES = 1000


def _command(method: str, name: str) -> str:
    tuned = json.loads(TUNED.read_bytes())["smax"].get(method, {})
    settings = f"features=false {pairs_text(tuned)}".strip()
    return f"train smax:{name} {method} --steps {STEPS[method]} --set {settings}"


def measure(command: str, seed: int, folder: Path) -> Figures:
    found = LEDGER.trained(command, seed, folder)
    played = LEDGER.answer("eval", folder, "--episodes", EPISODES, "--greedy")
    return found | {"win_rate": round(played["win_rate"], 3)}


def table(names: list[str]) -> Iterator[tuple]:
    wins: dict[str, dict[str, float]] = {}
    for method, name in (ROWS[own] for own in names):
        if runs := LEDGER.runs(_command(method, name)):
            wins.setdefault(method, {})[name] = mean(own["win_rate"] for own in runs)
    yield "Map", *(f"`{method}`, {STEPS[method] / 1e6:g}M steps" for method in wins)
    for name in MAPS:
        yield f"`{name}`", *(f"{own[name]:.1%}" if name in own else "" for own in wins.values())
    middles = (interquartile_mean(list(own.values())).value for own in wins.values())
    yield "Interquartile mean", *(f"{own:.1%}" for own in middles)


if __name__ == "__main__":
    action, names, seeds = command_line(__doc__, list(ROWS), 1)
    if action == "run":
        LEDGER.fill_each({name: _command(*ROWS[name]) for name in names}, seeds, measure)
    else:
        print(markdown(table(names)))
