import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from polymode import UsageError
from polymode.analysis.curves import learning_curve
from polymode.analysis.ranking import rank_runs
from polymode.report.exports import marl_eval
from polymode.report.text.commands import train_commands
from polymode.report.text.comparison import estimate_text, table_cells
from polymode.stats import Estimate
from tests.invented import invent

HIGH, LOW = [6, 7, 8, 9, 100], [1, 2, 3, 4, 5]


def only_table(runs="runs"):
    (table,) = rank_runs(runs).tables
    return table


def test_a_clear_lead_wins_and_an_outlier_does_not_count():
    invent("runs/a", "vdn", LOW)
    invent("runs/b", "pg-id", HIGH)
    table = only_table()
    assert (table.winner, [row.label for row in table.rows]) == ("pg-id", ["pg-id", "vdn"])
    assert table.rows[0].scores["return"].value == 8
    assert table.rows[0].beats == {"vdn": pytest.approx((1, 0.64, 1), abs=0.01)}
    assert table.rows[0].seconds == 30


@pytest.mark.parametrize(
    ("scores", "options", "words"),
    [
        (HIGH[:4], {}, "Too few seeds to name a winner: pg-id has 4"),
        ([2, 3, 4, 5, 6], {}, "do not put pg-id above vdn"),
        (LOW, {}, "No single winner"),
        (HIGH, {"steps": 2000}, "step budgets differ"),
        ([*HIGH, None], {}, "not all of its runs finished"),
        ([None], {}, "nothing to compare vdn with"),
    ],
)
def test_no_winner_is_named_without_the_evidence(scores, options, words):
    invent("runs/a", "vdn", LOW)
    invent("runs/b", "pg-id", scores, **options)
    table = only_table()
    assert table.winner is None
    assert words in table.verdict


@pytest.mark.parametrize(
    ("wins", "metric", "winner"), [(0.9, "win_rate", "vdn"), (0.5, "return", "iql")]
)
def test_wins_rank_before_returns_unless_all_are_equal(wins, metric, winner):
    invent("runs/a", "vdn", LOW, "xor", [wins] * 5)
    invent("runs/b", "iql", HIGH, "xor", [0.5] * 5)
    table = only_table()
    assert (table.metric, table.winner) == (metric, winner)


def test_runs_are_grouped_by_what_they_are_and_not_by_where_they_lie():
    invent("runs/a", "vdn", [1, 2], lr=0.1)
    invent("elsewhere", "vdn", [3], lr=0.1, seed=7, checkpoint_seconds=1)
    invent("runs/b", "vdn", [0], lr=0.2)
    invent("runs/c", "vdn", [1], "bridge")
    small, bridge = rank_runs(["runs", "elsewhere/seed-7", "runs/../runs/a"]).tables
    assert [(row.label, row.seeds) for row in small.rows] == [
        ("vdn lr=0.1", [0, 1, 7]),
        ("vdn lr=0.2", [0]),
    ]
    assert (bridge.env, bridge.rows[0].label) == ("bridge", "vdn")


def test_two_payoff_tables_of_one_name_are_two_environments():
    for prize in 1, 2:
        Path("game.json").write_text(json.dumps([[0, prize], [prize, 0]]))
        invent(f"runs/{prize}", "vdn", [prize], "matrix:game.json")
    names = [table.env for table in rank_runs("runs").tables]
    assert names == ["matrix:game.json", "matrix:game.json (2)"]


def test_copied_unfinished_and_damaged_runs_are_named_and_not_counted():
    runs = invent("runs/a", "vdn", [1, None, 3, 4, 5, 6])
    shutil.copytree(runs / "seed-0", "runs/copy")
    (runs / "seed-2/result.json").write_text('{"steps": 1, "seconds": 1, "eval": {"return": NaN}}')
    (runs / "seed-3/metrics.jsonl").write_text('{"steps": "many"}')
    (runs / "seed-4/config.json").unlink()
    comparison = rank_runs("runs")
    assert comparison.tables[0].rows[0].seeds == [0, 5]
    reasons = {path.name: why for path, why in comparison.left_out.items()}
    assert "the seed of runs/a/seed-0" in reasons.pop("copy")
    assert "unfinished, at step 500 of 1,000" in reasons.pop("seed-1")
    assert [why.count("damaged") for why in reasons.values()] == [1, 1, 1]
    json.dumps(comparison.as_dict(), allow_nan=False)
    with pytest.raises(UsageError, match=r"result\.json is damaged"):
        rank_runs(runs / "seed-2")


def test_a_curve_ends_at_the_tables_score_and_takes_the_median_time():
    row = only_table(invent("runs", "vdn", HIGH)).rows[0]
    curve = learning_curve(row._variant, "return")
    np.testing.assert_allclose(curve.steps, [200, 400, 600, 800, 1000])
    np.testing.assert_allclose(curve.value, [1.6, 3.2, 4.8, 6.4, 8])
    np.testing.assert_allclose(curve.seconds, [6, 12, 18, 24, 30])
    assert (curve.low[-1], curve.high[-1]) == pytest.approx(row.scores["return"][1:])


def rewrite(runs, change):
    for path in runs.glob("*/config.json"):
        config = json.loads(path.read_text())
        change(config)
        path.write_text(json.dumps(config))


def warmed(runs, source, steps=500):
    origin = {"steps": steps, "copied": ["actor"], "fresh": []}
    rewrite(runs, lambda saved: saved.update(init=origin | {"run": source.format(**saved)}))


def test_warm_started_runs_are_neither_pooled_with_fresh_ones_nor_dropped():
    invent("runs/fresh", "vdn", [1, 1])
    warmed(invent("runs/a", "vdn", [2, 2]), "pre/seed-0")
    warmed(invent("runs/b", "vdn", [2], seed=5), "./pre/seed-0")
    warmed(invent("runs/c", "vdn", [3, 3]), "pre/seed-0", steps=900)
    warmed(invent("runs/d", "vdn", [4, 4]), "a,b/seed-{seed}")
    comparison = rank_runs("runs")
    rows = comparison.tables[0].rows
    assert not comparison.left_out
    assert [(row.label, row.seeds) for row in rows] == [
        ("vdn init=a,b/seed-*", [0, 1]),
        ("vdn init=pre/seed-0 init_steps=900", [0, 1]),
        ("vdn init=pre/seed-0 init_steps=500", [0, 1, 5]),
        ("vdn", [0, 1]),
    ]
    sources = [line.split("--init ")[1].split()[0] for line in train_commands(rows[0]._variant)]
    assert sources == ["a,b/seed-0", "a,b/seed-1"]
    assert "vdn init=a;b/seed-*" in marl_eval(comparison)["two-step"]["two-step"]


def test_jaxmarl_runs_from_before_wins_and_shaping_share_a_row_with_later_ones():
    def as_jaxmarl(saved, wins, **options):
        saved["environment"]["spec"] |= {"has_wins": wins, "max_steps": 101 if wins else 10_000}
        saved["env_options"] = {"env_args": {}, "team_reward": "mean", "time_limit": 0} | options

    rewrite(invent("runs/a", "vdn", [1]), lambda c: as_jaxmarl(c, True, shaped_reward=0.0))
    rewrite(invent("runs/b", "vdn", [1], seed=1), lambda c: as_jaxmarl(c, False))
    rewrite(invent("runs/c", "vdn", [2]), lambda c: as_jaxmarl(c, True, shaped_reward=1.0))
    assert [(row.label, row.seeds, list(row.scores)) for row in only_table().rows] == [
        ("vdn shaped_reward=1.0", [0], ["return"]),
        ("vdn shaped_reward=0.0", [0, 1], ["return"]),
    ]


def test_seeds_that_agree_on_a_win_rate_leave_room_for_doubt():
    invent("runs/a", "vdn", LOW, "xor", [0] * 5)
    invent("runs/b", "iql", HIGH, "xor", [1] * 5)
    table = only_table()
    # The chance q of a seed like these has q ** 5 >= 0.025.
    assert [line[3] for line in table_cells(table)[1:]] == [
        "100.0% [47.8%, 100.0%]",
        "0.0% [0.0%, 52.2%]",
    ]
    assert table.winner == "iql"
    assert learning_curve(table.rows[1]._variant, "win_rate").high[-1] == pytest.approx(0.522, 1e-3)
    assert estimate_text(Estimate(1e-4, 0, 2e-4), ".1%") == "0.0% [0.0%, 0.1%]"
