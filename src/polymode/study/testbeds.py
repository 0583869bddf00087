"""The study's testbeds, and the figures that each one's runs are judged by."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

Testbed = Literal["matrix", "bridge", "smax", "football", "pitch", "hanabi", "duel"]

GAMES = "xor", "permutation:4"
BRIDGE, DUEL = "bridge", "smax:2m_vs_1z"
MAPS = tuple(f"smax:{name}" for name in ("3m", "2s3z", "5m_vs_6m", "3s_vs_5z"))
# The larger budgets add these, and they count where they were run.
MORE_MAPS = "smax:3s5z", "smax:6h_vs_8z"
PITCHES = tuple(
    f"football:academy_{name}"
    for name in (
        "3_vs_1_with_keeper",
        "counterattack_easy",
        "counterattack_hard",
        "corner",
        "pass_and_shoot_with_keeper",
    )
)
MODEL_OF = {env: env.replace("football:", "pitch:") for env in PITCHES}
MODELS = tuple(MODEL_OF.values())
TABLES = tuple(f"hanabi:{players}" for players in range(2, 6))

ENVS: dict[Testbed, tuple[str, ...]] = {
    "matrix": GAMES,
    "bridge": (BRIDGE,),
    "smax": (*MAPS, *MORE_MAPS),
    "football": PITCHES,
    "pitch": MODELS,
    "hanabi": TABLES,
    "duel": (DUEL,),
}
TESTBED_OF = {env: testbed for testbed, envs in ENVS.items() for env in envs}

PG = "pg-shared", "pg-id", "pg-ind", "pg-ar", "ippo", "happo"
# Those that learn a value for the whole team, which leaves out iql.
VD = "vdn", "qmix", "qplex", "pqn", "cds", "sad"


@dataclass(frozen=True)
class Figure:
    heading: str
    style: str
    # The values that it can take, which its interval stays within.
    limits: tuple[float, float] = (0, float("inf"))
    # Picks the best seed's value, where that is worth a column.
    best: Callable[[Iterable[float]], float] | None = None

    @property
    def is_rate(self) -> bool:
        return self.limits == (0, 1)


_SHARE = ".1%", (0, 1)
FIGURES = {
    "success": Figure("Success", *_SHARE),
    "misfit": Figure("Error of Q_tot, as a share of a constant's", ".1%", best=min),
    "effective_modes": Figure("Effective modes", ".2f"),
    "greedy_return": Figure("Greedy return", ".4f", (-float("inf"), 0)),
    "sampled_return": Figure("Sampled return", ".4f", (-float("inf"), 0)),
    "optimal": Figure("Optimal seeds", ".0%", (0, 1)),
    "rarer_order": Figure("Episodes in the rarer order", *_SHARE),
    "win_rate": Figure("Wins", *_SHARE),
    "goals": Figure("Episodes with a goal", *_SHARE),
    "passes": Figure("Passes an episode", ".2f"),
    "engine_goals": Figure("Goals in the engine", *_SHARE),
    "engine_passes": Figure("Passes in the engine", ".2f"),
    "return": Figure("Score", ".2f", (0, 25), best=max),
    "perfect_share": Figure("Perfect games", *_SHARE),
    "solo_fire_share": Figure("Firing steps with one shooter", *_SHARE),
    "shooter_change_share": Figure("Changes of shooter", *_SHARE),
    "distance_walked": Figure("Distance walked", ".1f"),
}
# The figure that a testbed's learning curves show.
CURVES: dict[Testbed, str] = {"smax": "win_rate", "pitch": "goals", "hanabi": "return"}


def games_a_seed(env: str) -> int:
    """What a seed counts as where all have the same rate.

    Three seeds that win all of their 1,000 games say no less than three that lose one game. In
    the small tasks, a seed's games are nearly all alike.
    """
    return 100 if TESTBED_OF[env] in CURVES else 1
