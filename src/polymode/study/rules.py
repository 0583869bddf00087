"""Each claim of the study, as checks on the summaries of runs."""

from collections.abc import Callable, Iterator
from statistics import mean

from polymode.report.text.comparison import estimate_text
from polymode.stats import lead, lead_in_rate
from polymode.study.evidence import (
    FAILS,
    HOLDS,
    NOT_RUN,
    UNDECIDED,
    Check,
    above,
    ahead,
    on_most_seeds,
    seeds_text,
)
from polymode.study.summaries import IN_EQUAL_TIME, Evidence
from polymode.study.testbeds import (
    BRIDGE,
    DUEL,
    FIGURES,
    GAMES,
    MAPS,
    MODEL_OF,
    MORE_MAPS,
    PITCHES,
    TABLES,
    VD,
    games_a_seed,
)

# A fit represents a payoff if it leaves at most this share of the best constant's error.
CLOSE_FIT = 0.01
SUCCESS = 0.95
ONE_MODE = 1.1
# On Bridge, the share of episodes in which the agent that is usually second goes first.
ONE_ORDER, BOTH_ORDERS = 0.05, 0.25
IN_TURN, STILL, PASSING = 0.9, 2.0, 3.0
FIRING_SHARES = "win_rate", "solo_fire_share", "shooter_change_share"
# Two methods are level if their means differ by less.
LEVEL = {"win_rate": 0.1, "goals": 0.1, "return": 0.5}
# A comparison says nothing while both sides are below this.
LEARNED = {"win_rate": 0.1, "goals": 0.1, "return": 10.0}
SEEDS_TO_VARY = 5

Figures = dict[str, float]


def _most(
    evidence: Evidence, env: str, method: str, statement: str, test: Callable[[Figures], bool]
) -> Check:
    flags = [test(run.figures) for run in evidence.runs(env, method)]
    return Check(env, f"{method} {statement}", *on_most_seeds(flags))


def _versus(
    evidence: Evidence, env: str, ours: str, theirs: str, figure: str, beats: bool = False
) -> Check:
    statement = f"{ours} {'beats' if beats else 'is at least level with'} {theirs}"
    sides = [evidence.values(env, method, figure) for method in (ours, theirs)]
    if not all(sides):
        return Check(env, statement, NOT_RUN, UNDECIDED)
    is_rate = FIGURES[figure].is_rate
    difference = lead_in_rate(*sides, games=games_a_seed(env)) if is_rate else lead(*sides)
    measured = estimate_text(difference, "+" + FIGURES[figure].style)
    if max(map(mean, sides)) < LEARNED[figure]:
        return Check(env, statement, f"{measured}; neither has learned", UNDECIDED)
    if difference.low is None:
        measured += f"; {seeds_text(min(map(len, sides)))}"
    verdict = ahead(difference, LEVEL[figure]) if beats else above(difference, -LEVEL[figure])
    return Check(env, statement, measured, verdict)


def _where_run(evidence: Evidence, env: str, *methods: str) -> list[str]:
    return [method for method in methods if evidence.runs(env, method)]


def _better_sampled(evidence: Evidence, env: str) -> str:
    """The scenario in the engine, unless its model has more runs."""
    return max(env, MODEL_OF[env], key=lambda own: len(evidence.runs(own)))


def _optimal(figures: Figures) -> bool:
    return bool(figures["optimal"]) if "optimal" in figures else figures["success"] >= SUCCESS


def cannot_represent(evidence: Evidence) -> Iterator[Check]:
    for env in GAMES:
        # The study's three mixers are required. The other methods count where they were run.
        for method in dict.fromkeys([*VD[:3], *(m for m in evidence.methods(env) if m in VD)]):
            if (env, method) == ("xor", "qplex"):
                continue
            misfits = evidence.values(env, method, "misfit")
            statement = f"no seed of {method} fits the payoff"
            if not misfits:
                yield Check(env, statement, NOT_RUN, UNDECIDED)
                continue
            best = min(misfits)
            enough = HOLDS if len(misfits) >= SEEDS_TO_VARY else UNDECIDED
            measured = f"least error {best:.1%}, over {seeds_text(len(misfits))}"
            yield Check(env, statement, measured, FAILS if best <= CLOSE_FIT else enough)


def specific_policies_win(evidence: Evidence) -> Iterator[Check]:
    for env in *GAMES, BRIDGE:
        for method in "pg-id", "pg-ind":
            yield _most(evidence, env, method, "reaches an optimum", _optimal)
        yield _most(evidence, env, "pg-shared", "does not", lambda found: not _optimal(found))


def one_mode_or_all(evidence: Evidence) -> Iterator[Check]:
    def settled(found: Figures) -> bool:
        if "rarer_order" in found:
            return found["win_rate"] >= SUCCESS and found["rarer_order"] <= ONE_ORDER
        return _optimal(found) and found["effective_modes"] <= ONE_MODE

    def covering(found: Figures) -> bool:
        if "rarer_order" in found:
            return found["win_rate"] >= SUCCESS and found["rarer_order"] >= BOTH_ORDERS
        return _optimal(found) and found["covered_share"] == 1

    for env in *GAMES, BRIDGE:
        yield _most(evidence, env, "pg-ind", "settles on one mode", settled)
        modes = [run.mode for run in evidence.runs(env, "pg-ind") if settled(run.figures)]
        # Five seeds all choose alike between two modes one time in 16, so it takes more to refute.
        alike = FAILS if len(modes) > SEEDS_TO_VARY else UNDECIDED
        measured = f"{len(set(modes))} among {seeds_text(len(modes))}"
        verdict = HOLDS if len(set(modes)) > 1 else alike
        yield Check(env, "that mode depends on the seed", measured, verdict)
        yield _most(evidence, env, "pg-ar", "covers every mode", covering)


def competitive_in_battle(evidence: Evidence) -> Iterator[Check]:
    for env in *MAPS, *filter(evidence.runs, MORE_MAPS):
        for rival in "qmix", *_where_run(evidence, env, "qplex"), "pqn":
            yield _versus(evidence, env, "pg-id", rival, "win_rate")


def better_at_football(evidence: Evidence) -> Iterator[Check]:
    for env in (_better_sampled(evidence, own) for own in PITCHES):
        yield _versus(evidence, env, "pg-id", "cds", "goals", beats=True)
        yield _versus(evidence, env, "pg-ind", "pg-id", "goals")


def level_at_hanabi(evidence: Evidence) -> Iterator[Check]:
    for env in TABLES:
        timed = _where_run(evidence, env, "sad" + IN_EQUAL_TIME, "vdn" + IN_EQUAL_TIME)
        for rival in "sad", "vdn", *timed:
            yield _versus(evidence, env, "pg-id", rival, "return")


def is_open(evidence: Evidence, env: str) -> bool:
    """Whether two methods were compared on this environment, with no verdict."""
    rules = competitive_in_battle, better_at_football, level_at_hanabi
    checks = (check for rule in rules for check in rule(evidence) if check.env == env)
    return any(check.verdict == UNDECIDED and check.measured != NOT_RUN for check in checks)


def fires_in_turn(found: Figures) -> bool:
    return all(found[name] >= IN_TURN for name in FIRING_SHARES)


def stands_still(found: Figures) -> bool:
    return found["distance_walked"] <= STILL


def tightly_coordinated(evidence: Evidence) -> Iterator[Check]:
    yield _most(evidence, DUEL, "pg-ar", "wins by firing in turn", fires_in_turn)
    yield _most(evidence, DUEL, "pg-ar", "stands still", stands_still)
    pitch = _better_sampled(evidence, PITCHES[0])
    yield _most(evidence, pitch, "pg-ar", "keeps passing", lambda f: f["passes"] >= PASSING)
