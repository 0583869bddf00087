"""Why marines fire in turn and walk on `2m_vs_1z`: the method, or our model of the map.

python -m benchmarks.duel run|table [NAME ...] [--seeds S ...]
"""

import json
import statistics
from collections.abc import Iterator
from pathlib import Path

from benchmarks.ledger import Figures, Ledger, command_line, markdown
from polymode.envs.smax.maps import MAPS
from polymode.study.rules import FIRING_SHARES, fires_in_turn, stands_still

LEDGER = Ledger("duel")
# The claim is judged on seeds from 0.
FIRST_SEED, EPISODES = 100, 256
FREE_FIRE = LEDGER.out / "free-fire.json"
_CHANGES = {
    "as-it-is": ("None", "smax:2m_vs_1z {}"),
    "no-entropy": ("No entropy bonus", "smax:2m_vs_1z {} --set entropy=0"),
    "free-fire": ("`single_shots = false`", f"smax:{FREE_FIRE} {{}}"),
}
ROWS = {
    f"{name}-{method}": (change, method, command.format(method))
    for name, (change, command) in _CHANGES.items()
    for method in ("pg-ar", "pg-ind")
}


def measure(command: str, seed: int, folder: Path) -> Figures:
    found = LEDGER.trained(f"train {command}", seed, folder, "--steps", 1_000_000)
    sampled = LEDGER.answer("eval", folder, "--episodes", EPISODES)
    greedy = LEDGER.answer("eval", folder, "--episodes", EPISODES, "--greedy")
    found |= {name: round(sampled[name] or 0, 3) for name in (*FIRING_SHARES, "distance_walked")}
    return found | {"greedy_distance": round(greedy["distance_walked"], 3)}


def run(names: list[str], seeds: list[int]) -> None:
    FREE_FIRE.parent.mkdir(parents=True, exist_ok=True)
    FREE_FIRE.write_text(json.dumps(MAPS["2m_vs_1z"] | {"single_shots": False}))
    commands = {name: ROWS[name][-1] for name in names}
    LEDGER.fill_each(commands, (FIRST_SEED + own for own in seeds), measure)


def table(names: list[str]) -> Iterator[tuple]:
    yield "Change", "Method", "Wins", "Fire in turn", "Stand still", "Distance", "When greedy"
    for change, method, command in (ROWS[name] for name in names):
        if runs := LEDGER.runs(command):
            yield (
                change,
                f"`{method}`",
                f"{statistics.mean(own['win_rate'] for own in runs):.0%}",
                f"{sum(map(fires_in_turn, runs))} of {len(runs)}",
                f"{sum(map(stands_still, runs))} of {len(runs)}",
                *(
                    ", ".join(f"{own[name]:.0f}" for own in runs)
                    for name in ("distance_walked", "greedy_distance")
                ),
            )


if __name__ == "__main__":
    action, names, seeds = command_line(__doc__, list(ROWS), 5)
    if action == "run":
        run(names, seeds)
    else:
        print(markdown(table(names)))
