"""The figures of finished runs. Those of one call share an environment and a method."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from polymode.analysis.learned import learned_values
from polymode.analysis.modes import find_modes
from polymode.envs.bridge import BEST_RETURN, Bridge
from polymode.play.evaluation import evaluate, new_player
from polymode.play.run import Run
from polymode.study.summaries import Summary
from polymode.study.testbeds import CURVES, TESTBED_OF, VD, Testbed
from polymode.training.distributed.devices import machine

FOOTBALL_EPISODES, SHORT_RUN_EPISODES, MODEL_EPISODES = 100, 16, 1000
# Below this, the full evaluation would take longer than the training.
SHORT_RUN_STEPS = 50_000
Found = dict[str, Any]


def summarise_runs(runs: list[Run], equal_time: bool = False) -> Iterator[Summary]:
    testbed = TESTBED_OF[runs[0].env]
    for run, found in zip(runs, _MEASURES[testbed](runs), strict=True):
        config = run._folder.read_config()
        found["figures"] = _rounded(found["figures"])
        yield Summary(
            run.env,
            run.method,
            run.seed,
            config.steps,
            _result(run)["cpu_seconds"],
            config.features_version is not None,
            # Earlier releases did not record it.
            _result(run).get("machine") or machine(),
            curve=_curve(run, testbed),
            equal_time=equal_time,
            **found,
        )


def _curve(run: Run, testbed: Testbed) -> tuple[tuple[float, float], ...]:
    if testbed not in CURVES:
        return ()
    name = "return" if CURVES[testbed] == "return" else "win_rate"
    points = [(row["steps"], round(row["eval"][name], 4)) for row in run.metrics if "eval" in row]
    return tuple(points) if len(points) > 1 else ()


def _one_step(runs: list[Run]) -> Iterator[Found]:
    modes = find_modes(runs)
    assert modes.table is not None and modes.optima is not None
    payoff = modes.table.payoff
    for run, strategy in zip(runs, modes.strategies, strict=True):
        assert strategy.joint is not None
        scores = {name: measure.value for name, measure in strategy.scores.items()}
        figures = {
            "success": scores["win_rate"],
            "effective_modes": scores["effective_modes"],
            "covered_share": scores["modes_covered"] / modes.optima,
        }
        if run.method in VD:
            sse = learned_values(run).sse
            figures |= {"sse": sse, "misfit": sse / (payoff.var() * payoff.size)}
        likeliest = np.unravel_index(strategy.joint.argmax(), payoff.shape)
        yield {"figures": figures, "mode": tuple(map(int, likeliest))}


def _bridge(runs: list[Run]) -> Iterator[Found]:
    player = new_player(runs[0].policy(), Bridge())
    for run in runs:
        # Nothing in Bridge is random, so one greedy episode is all of them.
        greedy = player.play(run.policy()._actor, 1, 0, True).returns[0]
        sampled = _result(run)["eval"]
        firsts = [sampled[f"agent_{agent}_first_share"] for agent in range(2)]
        figures = {
            "greedy_return": greedy,
            "sampled_return": sampled["return"],
            "optimal": round(float(greedy), 4) >= BEST_RETURN,
            "win_rate": sampled["win_rate"],
            "rarer_order": min(firsts),
        }
        yield {"figures": figures, "mode": (int(np.argmax(firsts)),)}


def _football(runs: list[Run]) -> Iterator[Found]:
    for run in runs:
        short = _result(run)["steps"] < SHORT_RUN_STEPS
        episodes = SHORT_RUN_EPISODES if short else FOOTBALL_EPISODES
        (played,) = find_modes(run, episodes=episodes, seed=1, group=False).strategies
        measures = {"goals": played.scores["win_rate"], "passes": played.behaviour["passes"]}
        yield {
            "figures": {name: measure.value for name, measure in measures.items()},
            "intervals": _rounded({name: measure.bounds for name, measure in measures.items()}),
        }


def _pitch(runs: list[Run]) -> Iterator[Found]:
    for run in runs:
        model = evaluate(run.path, episodes=MODEL_EPISODES, seed=1)
        referee = run.env.replace("pitch:", "football:")
        engine = evaluate(run.path, episodes=FOOTBALL_EPISODES, seed=1, env=referee, workers=1)
        figures = {"goals": model["win_rate"], "passes": model["passes"]}
        figures |= {"engine_goals": engine["win_rate"], "engine_passes": engine["passes"]}
        yield {"figures": figures}


def _logged(*names: str) -> Callable[[list[Run]], Iterator[Found]]:
    """These figures of the final evaluation. A share of nothing counts as 0."""

    def measure(runs: list[Run]) -> Iterator[Found]:
        for run in runs:
            final = _result(run)["eval"]
            intervals = {name: final[f"{name}_ci95"] for name in names if f"{name}_ci95" in final}
            figures = {name: final[name] or 0 for name in names}
            yield {"figures": figures, "intervals": _rounded(intervals)}

    return measure


def _result(run: Run) -> dict[str, Any]:
    return run._folder.read_result()


def _rounded(values: dict[str, Any]) -> dict[str, Any]:
    def short(value: Any) -> Any:
        return tuple(map(short, value)) if np.ndim(value) else float(f"{value:.5g}")

    return {name: short(value) for name, value in values.items()}


_MEASURES: dict[Testbed, Callable[[list[Run]], Iterator[Found]]] = {
    "matrix": _one_step,
    "bridge": _bridge,
    "smax": _logged("win_rate"),
    "football": _football,
    "pitch": _pitch,
    "hanabi": _logged("return", "perfect_share"),
    "duel": _logged("win_rate", "solo_fire_share", "shooter_change_share", "distance_walked"),
}
