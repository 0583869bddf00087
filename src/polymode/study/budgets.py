"""What each budget trains, and about how long that takes."""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from importlib.resources import files
from math import ceil
from typing import Any

from polymode.methods.registry import METHODS
from polymode.stats import SEEDS_FOR_AN_INTERVAL
from polymode.study.rules import is_open
from polymode.study.summaries import IN_EQUAL_TIME, Evidence, Summary
from polymode.study.testbeds import (
    BRIDGE,
    DUEL,
    GAMES,
    MAPS,
    MODELS,
    MORE_MAPS,
    PG,
    PITCHES,
    TABLES,
    TESTBED_OF,
    VD,
)

# By testbed and method, the settings that `python -m benchmarks.study tune` chose.
TUNED = files(__package__) / "tuned.json"
_SHARED: dict[str, dict[str, Any]] = {
    # Under uniform exploration every cell is seen equally, so a misfit is the mixer's own.
    "matrix": {"evals": 1, "epsilon_end": 1.0, "ladder_top": 1.0},
    "bridge": {"evals": 1, "eval_episodes": 256},
    "smax": {"evals": 1, "eval_episodes": 1000, "eval_greedy": True},
    "hanabi": {"evals": 1},
}
# CPU-seconds for a million steps on one server core, by testbed or environment.
_SECONDS: dict[str, dict[str, float]] = {
    "matrix": {"": 5, "pg-ar": 10, "cds": 20, "sad": 20},
    "bridge": {"": 12, "pg-ar": 20, "cds": 16, "sad": 18},
    "smax": {"": 55, "pg-id": 35},
    "smax:3m": {"": 30, "pg-id": 20},
    "football": {"": 13_000},
    PITCHES[0]: {"": 5400, "cds": 6200},
    PITCHES[-1]: {"": 4800},
    "pitch": {"": 300, "cds": 500},
    **{env: {"": 60, "pg-ar": 100, "cds": 150} for env in (MODELS[0], MODELS[-1])},
    "hanabi": {"": 90, "pg-id": 40, "sad": 400},
    "hanabi:2": {"": 50, "pg-id": 22, "sad": 130},
    "duel": {"": 18, "pg-ar": 75},
}
_SECONDS_TO_COMPILE = 15


@dataclass(frozen=True)
class Trial:
    """One comparison: every method gets the same steps and seeds."""

    env: str
    methods: tuple[str, ...]
    seeds: int
    steps: int
    changes: dict[str, Any] = field(default_factory=dict)
    tuned: bool = False
    # Whether the other methods are trained once more, for the CPU time that the first one took.
    raced: bool = False
    # Whether this is one of those further trials.
    equal_time: bool = False
    # The seeds that every method gets if `seeds` leave a comparison undecided.
    most_seeds: int = 0

    @property
    def name(self) -> str:
        return self.env.replace(":", "-") + f"-{self.methods[0]}-equal-time" * self.equal_time

    @property
    def settings(self) -> dict[str, Any]:
        """What differs from the defaults, among the settings that these methods have."""
        known = {key for name in self.methods for key in METHODS[name].settings.__struct_fields__}
        shared = _SHARED.get(TESTBED_OF[self.env], {})
        settings = {key: value for key, value in shared.items() if key in known}
        if self.tuned:
            settings["presets"] = json.loads(TUNED.read_bytes()).get(TESTBED_OF[self.env], {})
        return settings | self.changes

    @property
    def cpu_seconds(self) -> float:
        rates = _SECONDS.get(self.env) or _SECONDS[TESTBED_OF[self.env]]
        millions = self.seeds * self.steps / 1e6
        each = [_SECONDS_TO_COMPILE + millions * rates.get(m, rates[""]) for m in self.methods]
        return sum(each) + self.raced * each[0] * (len(each) - 1)

    def only(self, methods: set[str]) -> "Trial":
        return replace(self, methods=tuple(name for name in self.methods if name in methods))

    def stages(self, done: Callable[[], Iterable[Summary]]) -> Iterator["Trial"]:
        """This trial, then those that its results call for. `done` gives the runs so far."""

        def evidence() -> Evidence:
            return Evidence(run for run in done() if run.seed < self.seeds)

        yield self
        timed = list(self.in_equal_time(evidence()))
        yield from timed
        found = evidence()
        finished = all(own._is_finished(found) for own in (self, *timed))
        if self.most_seeds > self.seeds and finished and is_open(found, self.env):
            yield from replace(self, seeds=self.most_seeds).stages(done)

    def in_equal_time(self, evidence: Evidence) -> Iterator["Trial"]:
        """Each has its own steps and schedules, where a point on a longer run's curve would not."""

        def seconds(method: str) -> float:
            # Further seeds must not change the steps of runs that are done.
            runs = evidence.runs(self.env, method)[:SEEDS_FOR_AN_INTERVAL]
            return sum(run.cpu_seconds for run in runs)

        first, *others = self.methods
        if self.raced and self._is_finished(evidence):
            for method in others:
                steps = ceil(100 * seconds(first) / seconds(method)) * self.steps // 100
                yield replace(self, methods=(method,), steps=steps, raced=False, equal_time=True)

    def _is_finished(self, evidence: Evidence) -> bool:
        labels = (method + IN_EQUAL_TIME * self.equal_time for method in self.methods)
        return all(len(evidence.runs(self.env, label)) == self.seeds for label in labels)


def _trials(
    envs: tuple[str, ...], methods: tuple[str, ...], seeds: int, steps: float, **more: Any
) -> list[Trial]:
    return [Trial(env, methods, seeds, int(steps), **more) for env in envs]


_EVERY = *PG, "iql", *VD
_SMAX = "pg-id", "pg-ind", "qmix", "pqn"
_FOOTBALL = "pg-id", "pg-ind", "pg-ar", "cds"
_HANABI = "pg-id", "vdn", "sad"
_DUEL = "pg-ar", "pg-ind"
_MIXERS = "pg-id", "qmix", "qplex", "pqn"
_FAIR: dict[str, Any] = {"tuned": True, "most_seeds": 5, "changes": {"evals": 10}}

BUDGETS: dict[str, list[Trial]] = {
    "quick": [
        *_trials(GAMES, (*PG[:4], *VD[:3]), 5, 3e5),
        *_trials((BRIDGE,), PG[:4], 5, 3e5),
        *_trials(MAPS[:1], ("pg-id", "qmix", "pqn"), 3, 3e5),
        *_trials(TABLES[:1], _HANABI, 3, 2e5),
        *_trials((DUEL,), _DUEL, 5, 2e5),
        Trial(PITCHES[0], _FOOTBALL, 1, 5000, {"num_envs": 8, "evals": 1, "eval_episodes": 2}),
    ],
    "standard": [
        *_trials((*GAMES, BRIDGE), _EVERY, 10, 3e5),
        *_trials(MAPS, _SMAX, 3, 5e5),
        *_trials(TABLES[:1], _HANABI, 3, 5e5),
        *_trials(TABLES[1:], _HANABI, 1, 5e5),
        *_trials((DUEL,), _DUEL, 5, 1e6),
        *_trials(PITCHES[:1], _FOOTBALL, 1, 5e5),
    ],
    "full": [
        *_trials((*GAMES, BRIDGE), _EVERY, 10, 3e5),
        *_trials((*MAPS, *MORE_MAPS), _MIXERS, 3, 5e6, **_FAIR),
        *_trials(TABLES, _HANABI, 3, 1e7, **_FAIR, raced=True),
        *_trials((DUEL,), _DUEL, 15, 2e6),
        *_trials(MODELS[:1], _FOOTBALL, 5, 5e6, **_FAIR),
        *_trials(MODELS[1:], ("pg-id", "pg-ind", "cds"), 3, 5e6, **_FAIR),
        *_trials(PITCHES[:1], _FOOTBALL, 1, 5e5),
    ],
    "paper": [
        *_trials((*GAMES, BRIDGE), _EVERY, 10, 1e6),
        *_trials(MAPS, _SMAX, 6, 1e7),
        *_trials((DUEL,), _DUEL, 6, 1e7),
        *_trials(PITCHES, _FOOTBALL, 6, 5e7),
        *_trials(TABLES, _HANABI, 3, 1e10),
    ],
}
