"""The rules, on invented summaries."""

import json
from pathlib import Path

import msgspec
import numpy as np
import pytest
from msgspec.structs import replace
from scipy import stats

import polymode
from polymode.cli import main
from polymode.stats import lead
from polymode.study.claims import CLAIMS
from polymode.study.evidence import FAILS, HOLDS, TIED, UNDECIDED, on_most_seeds
from polymode.study.judging import judge
from polymode.study.summaries import Summary, write_summaries
from polymode.study.testbeds import DUEL, GAMES, MAPS, MODELS, MORE_MAPS, PITCHES, TABLES, VD

ROOT = Path(__file__).parents[2]


def runs(envs, method, seeds=6, **figures):
    """Figures vary a little by seed, except those that are exactly 0 or 1."""
    return [
        Summary(
            *(env, method, seed, 1000, 1.0, False, "a CPU"),
            {name: x + 1e-3 * seed * (x not in (0, 1)) for name, x in figures.items()},
            mode=(seed % 2,),
        )
        for env in envs
        for seed in range(seeds)
    ]


def as_the_study_says(seeds=6):
    def small(method, success, modes, covered, rarer):
        found = {"success": success, "effective_modes": modes, "covered_share": covered}
        crossed = {"optimal": int(success), "win_rate": success}
        return [
            *runs(GAMES, method, seeds, **found),
            *runs(["bridge"], method, seeds, **crossed, rarer_order=rarer),
        ]

    shares = dict.fromkeys(["win_rate", "solo_fire_share", "shooter_change_share"], 1)
    groups = [
        *(runs(GAMES, method, seeds, misfit=0.7, success=0) for method in VD),
        small("pg-shared", 0.1, 2, 1, 0.5),
        small("pg-id", 1, 1, 0.5, 0),
        small("pg-ind", 1, 1, 0.5, 0),
        small("pg-ar", 1, 2, 1, 0.45),
        *(runs(MAPS, method, seeds, win_rate=0.8) for method in ("pg-id", "qmix", "pqn")),
        *(runs(PITCHES, m, seeds, goals=0.8, passes=5) for m in ("pg-id", "pg-ind", "pg-ar")),
        runs(PITCHES, "cds", seeds, goals=0.4, passes=2),
        *(runs(TABLES, m, seeds, **{"return": 23}) for m in ("pg-id", "vdn", "sad")),
        runs([DUEL], "pg-ar", seeds, **shares, distance_walked=0),
    ]
    return [run for group in groups for run in group]


def verdicts(summaries):
    return [judge(claim, summaries).verdict for claim in CLAIMS]


def changed(summaries, env, method, **figures):
    return [
        replace(run, figures=run.figures | figures)
        if (run.env, run.method) == (env, method)
        else run
        for run in summaries
    ]


def test_verdicts_need_data_and_enough_seeds():
    assert verdicts(as_the_study_says()) == [HOLDS] * 7
    assert verdicts(as_the_study_says(seeds=2)) == verdicts([]) == [UNDECIDED] * 7


@pytest.mark.parametrize(
    ("claim", "env", "method", "figures"),
    [
        (1, "permutation:4", "qplex", {"misfit": 0.005}),
        (1, "xor", "sad", {"misfit": 0.005}),
        (2, "bridge", "pg-id", {"optimal": 0}),
        (2, "xor", "pg-shared", {"success": 0.99}),
        (3, "permutation:4", "pg-ar", {"covered_share": 23 / 24}),
        (3, "permutation:4", "pg-ind", {"effective_modes": 2}),
        (3, "bridge", "pg-ar", {"rarer_order": 0.1}),
        (4, MAPS[2], "pqn", {"win_rate": 0.95}),
        (5, PITCHES[3], "cds", {"goals": 0.85}),
        (5, PITCHES[0], "pg-ind", {"goals": 0.6}),
        (6, "hanabi:5", "sad", {"return": 23.8}),
        (7, DUEL, "pg-ar", {"distance_walked": 6}),
        (7, DUEL, "pg-ar", {"solo_fire_share": 0.5}),
        (7, PITCHES[0], "pg-ar", {"passes": 1}),
    ],
)
def test_contrary_data_refutes_its_own_claim_alone(claim, env, method, figures):
    found = verdicts(changed(as_the_study_says(), env, method, **figures))
    assert found == [FAILS if number == claim else HOLDS for number in range(1, 8)]


def test_seeds_that_all_choose_one_mode_refute_that_it_depends_on_the_seed():
    alike = [replace(run, mode=(0,)) for run in as_the_study_says()]
    assert verdicts(alike)[2] == FAILS


def test_a_missing_map_or_two_methods_that_never_win_decide_nothing():
    summaries = as_the_study_says()
    assert verdicts([run for run in summaries if run.env != MAPS[1]])[3] == UNDECIDED
    for method in "pg-id", "qmix":
        summaries = changed(summaries, MAPS[0], method, win_rate=0)
    assert verdicts(changed(summaries, MAPS[0], "pqn", win_rate=0.01))[3] == UNDECIDED


@pytest.mark.parametrize(
    ("claim", "more"),
    [
        (4, runs(MAPS[:1], "qplex", win_rate=0.95)),
        (4, runs(MORE_MAPS[:1], "pg-id", win_rate=0.5) + runs(MORE_MAPS[:1], "pqn", win_rate=0.7)),
        (6, [replace(run, equal_time=True) for run in runs(TABLES, "vdn", **{"return": 24})]),
    ],
)
def test_what_only_larger_budgets_run_counts_where_it_was_run(claim, more):
    write_summaries(Path("all.json"), as_the_study_says() + more)
    found = [finding.verdict for finding in polymode.reproduce(summaries=".").findings]
    assert found == [FAILS if number == claim else HOLDS for number in range(1, 8)]


def test_a_lead_that_can_only_be_small_is_level_and_not_undecided():
    summaries = [run for run in as_the_study_says() if run.method != "cds"]
    close = runs(PITCHES, "cds", goals=0.8, passes=2)
    assert judge(CLAIMS[4], summaries + close).verdict == TIED
    wide = [replace(r, figures=r.figures | {"goals": 0.65 + 0.3 * (r.seed % 2)}) for r in close]
    assert judge(CLAIMS[4], summaries + wide).verdict == UNDECIDED


def test_methods_that_win_every_game_are_level_but_not_with_no_doubt():
    perfect = [run for own in ("pg-id", "qmix", "pqn") for run in runs(MAPS, own, 3, win_rate=1)]
    finding = judge(CLAIMS[3], perfect)
    assert finding.verdict == HOLDS
    assert finding.checks[0].measured == "+0.0% [-1.2%, +1.2%]"


def test_a_verdict_from_the_football_model_says_so():
    engine = as_the_study_says()
    assert judge(CLAIMS[4], engine).conclusion == HOLDS
    goals = {"pg-id": 0.5, "pg-ind": 0.5, "cds": 0.7}
    model = [
        run
        for method, share in goals.items()
        for run in runs(MODELS, method, goals=share, engine_goals=0.25, passes=1)
    ]
    finding = judge(CLAIMS[4], [run for run in engine if run.seed == 0] + model)
    assert finding.conclusion == "does not hold, with football in our model"
    assert finding.glance.endswith("pg-ind 50.2%, cds 70.2%")
    assert "Goals in the engine" in finding.tables[1][0]


@pytest.mark.parametrize("seed", range(10))
def test_the_statistics_agree_with_scipy(seed):
    rng = np.random.default_rng(seed)
    ours, theirs = (rng.normal(0, rng.uniform(0.1, 3), rng.integers(3, 12)) for _ in range(2))
    interval = stats.ttest_ind(ours, theirs, equal_var=False).confidence_interval()
    assert lead(ours, theirs)[1:] == pytest.approx(tuple(interval))
    count = seed + 3
    for hits in range(count + 1):
        tests = (stats.binomtest(hits, count, alternative=side) for side in ("greater", "less"))
        more, fewer = (test.pvalue < 0.05 for test in tests)
        wanted = HOLDS if more else FAILS if fewer else UNDECIDED
        assert on_most_seeds([True] * hits + [False] * (count - hits))[1] == wanted


def test_the_results_page_is_made_from_the_committed_summaries(capsys):
    line = ["reproduce", "--summaries", str(ROOT / "results"), "--markdown"]
    assert main(line) == 0
    assert "![" not in capsys.readouterr().out
    assert not list(Path().iterdir())
    assert main([*line, "--out", "out"]) == 0
    assert capsys.readouterr().out == (ROOT / "docs/results.md").read_text(), "Run `make results`."


def test_curves_are_drawn_for_the_claim_that_they_measure(capsys):
    curve = (500, 0.2), (1000, 0.8)
    summaries = [replace(run, curve=curve) for run in as_the_study_says()]
    write_summaries(Path("in/all.json"), summaries)
    assert main(["reproduce", "1", "4", "--summaries", "in", "--out", "out", "--markdown"]) == 0
    assert "](figures/claim-4.png)" in capsys.readouterr().out
    assert [path.name for path in Path("out/figures").glob("*.png")] == ["claim-4.png"]
    assert Path("out/report.html").read_text().count("<img") == 1


def test_a_summarys_text_stays_text(capsys):
    hostile = "<script>x</script> | [a](b)"
    summaries = [replace(run, machine=hostile) for run in as_the_study_says()]
    write_summaries(Path("in/all.json"), summaries)
    assert main(["reproduce", "4", "--summaries", "in", "--out", "out", "--markdown"]) == 0
    assert r"\<script\>x\</script\> \| [a\](b)" in capsys.readouterr().out
    page = Path("out/report.html").read_text()
    assert "<script>" not in page
    assert "Claim 4: holds" in page
    assert "Claim 5" not in page


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda rows: rows[0].update(env="hanabi:9"), "Unknown environment 'hanabi:9'"),
        (lambda rows: rows[0].update(seed="one"), "seed"),
        (lambda rows: rows[0].update(steps=5), "unequal steps"),
        (lambda rows: rows[0]["figures"].clear(), "needs 'misfit'"),
        (lambda rows: rows.append(rows[0]), "twice"),
        (lambda rows: rows.clear(), "no summaries"),
    ],
)
def test_damaged_summaries_are_refused_with_the_cause(edit, cause):
    rows = msgspec.to_builtins(as_the_study_says())
    edit(rows)
    Path("all.json").write_text(json.dumps(rows))
    with pytest.raises(polymode.UsageError, match=cause):
        polymode.reproduce(summaries=".")
