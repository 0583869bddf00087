"""Races against the peers' own training scripts, which are run unchanged from a checkout."""

import json
import os
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from benchmarks import races, throughput
from benchmarks.harness import clock, header, peers_python, row, span
from benchmarks.races import Row

# A peer is stopped once it has used this many times our slowest seed's time.
PATIENCE = 15
BASELINES = Path(os.environ.get("JAXMARL", "JaxMARL"), "baselines")


class Script(NamedTuple):
    name: str
    path: str
    pairs: str = ""


_Q = "alg.MAP_NAME=2s3z WANDB_MODE=offline"
MAPPO = Script("MAPPO", "MAPPO/mappo_rnn_smax.py")
IPPO = Script("IPPO", "IPPO/ippo_ff_hanabi.py")
RACES = {
    ("smax:2s3z", "pg-id"): MAPPO,
    ("smax:2s3z", "qmix"): Script("QMIX", "QLearning/qmix_rnn.py", f"+alg=ql_rnn_smax {_Q}"),
    ("smax:2s3z", "pqn"): Script("PQN", "QLearning/pqn_vdn_rnn.py", f"+alg=pqn_vdn_rnn_smax {_Q}"),
    ("hanabi:2", "pg-id"): IPPO,
}
# With the steps in one of its updates.
EQUAL = {
    "smax:2s3z": (MAPPO, 128 * 128),
    "hanabi:2": (IPPO._replace(pairs="NUM_ENVS=256"), 256 * 128),
    "hanabi:5": (IPPO._replace(pairs="NUM_ENVS=256 +ENV_KWARGS.num_agents=5"), 256 * 128),
}
# The names under which the scripts report each of our scores. The best of them counts.
SCORES = {
    "win_rate": ("win_rate", "returned_won_episode", "test_returned_won_episode"),
    "return": ("returns",),
}


def updates(script: Script, enough: Callable[[list[Row]], bool]) -> list[Row]:
    """A row for each of its updates, until they are `enough`."""
    path = BASELINES / script.path
    if not path.exists():
        raise SystemExit(f"There is no {path}. Set JAXMARL to a checkout of JaxMARL.")
    command = [peers_python(), "-m", "benchmarks.peers.jaxmarl_script", path, *script.pairs.split()]
    rows: list[Row] = []
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        for line in process.stdout or ():
            if line.startswith('{"cpu_seconds"'):
                rows.append(json.loads(line))
                if enough(rows):
                    process.kill()
                    return rows
    raise SystemExit(f"Failed: {command}")


def _race(env: str, method: str, script: Script, seeds: int) -> None:
    key, target = races.TARGETS[env]
    costs = [races.cold_and_warm(env, method, f"seed={seed}")[1] for seed in range(seeds)]
    if not all(map(all, costs)):
        row(f"`{env}`", f"`{method}`", "not reached")
        return
    cold, warm = ([cost.time for cost in own] for own in zip(*costs, strict=True))

    def score(update: Row) -> float:
        return max(update.get(name, 0) for name in SCORES[key])

    def enough(rows: list[Row]) -> bool:
        return score(rows[-1]) >= target or rows[-1][clock()] > PATIENCE * max(cold)

    last = updates(script, enough)[-1]
    seconds, over = last[clock()], "" if score(last) >= target else "over "
    theirs = f"{script.name}: {score(last):.2f} after {seconds:.0f} s; {last['peak_gb']} GB"
    ratios = (over + span((seconds / x for x in own), ".0f") for own in (cold, warm))
    ours = f"{span(cold, '.1f')} s; {max(cost.peak_gb for cost, _ in costs):.1f} GB"
    row(f"`{env}`", f"`{method}`", ours, f"{span(warm, '.1f')} s", theirs, *ratios)


def scores(names: list[str], methods: list[str], seeds: int) -> None:
    header("Environment", "Method", "Cold", "Warm cache", "JaxMARL", "Sooner, cold", "Warm")
    for (env, method), script in RACES.items():
        if env in (names or [env]) and method in (methods or [method]):
            _race(env, method, script, seeds)


def _timed(rows: list[Row]) -> bool:
    return len(rows) >= 3 and races.long_enough(rows)


def equal(names: list[str]) -> None:
    header("Environment", "polymode", "JaxMARL", "Ratio", "In bfloat16", "Ratio")
    for env in names or EQUAL:
        (script, batch), pairs = EQUAL[env], throughput.EQUAL[env]
        rows = updates(script, _timed)
        theirs = (len(rows) - 1) * batch / (rows[-1][clock()] - rows[0][clock()])
        steps = f"steps={600 * batch}"
        ours, halved = (
            races.rate(env, {}, *pairs.split(), steps, f"precision={x}")
            for x in ("float32", "bfloat16")
        )
        cells = f"{ours:,.0f}", f"{theirs:,.0f}", f"{ours / theirs:.1f}"
        row(f"`{env}`", *cells, f"{halved:,.0f}", f"{halved / theirs:.1f}")
