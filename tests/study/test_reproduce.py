"""The command, on a budget small enough for a test."""

import json
from itertools import product
from pathlib import Path

import pytest
from msgspec.structs import replace

import polymode
from polymode.cli import main
from polymode.experiments.plan import plan_runs
from polymode.study import reproducing
from polymode.study.budgets import BUDGETS, Trial
from polymode.study.claims import CLAIMS
from polymode.study.measuring import summarise_runs
from polymode.study.summaries import Evidence, Summary, read_folder
from polymode.training.signals import Interrupted

ROOT = Path(__file__).parents[2]


@pytest.fixture
def no_engine(monkeypatch):
    monkeypatch.setattr(reproducing, "find_spec", lambda name: None)


@pytest.mark.slow
def test_it_trains_what_a_claim_needs_and_goes_on_after_a_stop(monkeypatch, capsys):
    trials = [Trial("xor", ("pg-ind", "vdn"), 5, 50_000), Trial("bridge", ("pg-ind",), 1, 4000)]
    monkeypatch.setitem(BUDGETS, "quick", trials)
    line = ["--out", "out", "--jobs", "1", "--json"]

    def stopped(env, *arguments, **options):
        if env == "bridge":
            raise Interrupted("Stopped.", 2)
        return polymode.compare(env, *arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(reproducing, "compare", stopped)
        assert main(["reproduce", "3", *line]) == 130
    assert "Stopped during bridge. Repeat the command to go on." in capsys.readouterr().err
    assert not Path("out/xor/vdn").exists()
    assert len(read_folder(Path("out/summaries"))) == 5

    assert main(["reproduce", "3", "1", *line]) == 0
    out, err = capsys.readouterr()
    assert "5 finished earlier" in err
    found = json.loads(out)
    checks = {(c["env"], c["statement"]): c for f in found["claims"] for c in f["checks"]}
    assert checks["xor", "pg-ind settles on one mode"]["verdict"] == "holds"
    assert checks["xor", "no seed of vdn fits the payoff"]["verdict"] == "holds"
    assert checks["xor", "pg-ar covers every mode"]["measured"] == "not run"
    assert [claim["verdict"] for claim in found["claims"]] == ["undecided at this budget"] * 2
    misfits = [run["figures"]["misfit"] for run in found["runs"] if run["method"] == "vdn"]
    assert misfits == pytest.approx([1] * 5, abs=0.05)
    assert found["runs"][-1]["figures"]["optimal"] == 0
    assert 'href="xor/report.html"' in Path(found["report"]).read_text()
    assert (
        polymode.reproduce([1, 3], summaries="out/summaries").as_dict()["claims"] == found["claims"]
    )

    monkeypatch.setitem(BUDGETS, "quick", [Trial("xor", ("vdn",), 5, 60_000)])
    assert main(["reproduce", "1", *line]) == 2
    assert "with steps=50000, not steps=60000" in capsys.readouterr().err


@pytest.mark.slow
def test_overwriting_also_drops_the_further_seeds_of_an_earlier_call(monkeypatch):
    for seeds in 2, 1:
        trial = Trial("xor", ("pg-ind",), seeds, 4000, most_seeds=2)
        monkeypatch.setitem(BUDGETS, "quick", [trial])
        polymode.reproduce(3, out="out", jobs=1, overwrite=True, quiet=True)
        assert len(read_folder(Path("out/summaries"))) == seeds
        assert len(list(Path("out/xor").rglob("config.json"))) == seeds


def test_quick_skips_a_missing_simulator_and_standard_refuses(no_engine, capsys):
    assert main(["reproduce", "5", "--budget", "standard", "--out", "out"]) == 2
    assert "make football" in capsys.readouterr().err
    assert not Path("out").exists()
    assert main(["reproduce", "5", "--out", "out"]) == 0
    shown = capsys.readouterr().out
    assert "Undecided at this budget" in shown
    assert "Left out football:academy_3_vs_1_with_keeper" in shown


def test_the_papers_budget_prints_its_cost_before_it_trains(monkeypatch, capsys):
    def stopped(*arguments, **options):
        raise KeyboardInterrupt

    monkeypatch.setattr(reproducing, "compare", stopped)
    assert main(["reproduce", "6", "--budget", "paper", "--quiet"]) == 130
    before = capsys.readouterr().err
    assert main(["reproduce", "6", "--budget", "paper", "--estimate"]) == 0
    estimate = capsys.readouterr().out
    assert before.startswith(estimate)
    assert "3 seeds of 10B steps" in estimate
    assert "days of CPU time" in estimate


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["8"], "There is no claim '8'"),
        (["standard"], "--budget standard"),
        (["--budget", "quik"], "Did you mean 'quick'?"),
        (["1", "--jobs", "0"], "jobs must be"),
        (["--summaries", "nowhere"], "holds no summaries"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(words, cause, capsys):
    assert main(["reproduce", *words]) == 2
    assert cause in capsys.readouterr().err
    assert not list(Path().iterdir())


@pytest.mark.parametrize("budget", BUDGETS)
def test_every_trial_is_valid_and_serves_a_claim(budget, no_engine):
    trials, left_out = reproducing.plan_trials(list(CLAIMS), budget)
    assert trials == [trial for trial in BUDGETS[budget] if trial.env not in left_out]
    for trial in trials:
        plan = plan_runs(trial.env, trial.methods, 1, trial.settings | {"steps": trial.steps}, {})
        assert len(plan) == len(trial.methods)


def test_rivals_get_the_steps_that_fill_the_first_methods_time():
    trial = Trial("hanabi:2", ("pg-id", "vdn", "sad"), 2, 1000, raced=True)
    seconds = {"pg-id": 10, "vdn": 30, "sad": 5}
    runs = [
        Summary("hanabi:2", method, seed, 1000, own, True, "a CPU", {})
        for method, own in seconds.items()
        for seed in range(2)
    ]
    timed = list(trial.in_equal_time(Evidence(runs)))
    assert [(own.methods, own.steps) for own in timed] == [(("vdn",), 340), (("sad",), 2000)]
    assert len({trial.name, *(own.name for own in timed)}) == 3
    assert not list(trial.in_equal_time(Evidence(runs[1:])))


@pytest.mark.parametrize(("spread", "seeds"), [(0.01, [3, 3]), (2, [3, 3, 5, 5])])
def test_seeds_are_added_only_where_three_do_not_decide(spread, seeds):
    trial = Trial("hanabi:2", ("pg-id", "vdn"), 3, 1000, raced=True, most_seeds=5)
    done, stages = {}, []
    for stage in trial.stages(done.values):
        stages.append(stage)
        for method, seed in product(stage.methods, range(stage.seeds)):
            seconds, score = 10 + 10 * seed * (method == "vdn"), {"return": 20 + spread * seed}
            run = Summary(trial.env, method, seed, stage.steps, seconds, True, "a CPU", score)
            done[method, seed, stage.equal_time] = replace(run, equal_time=stage.equal_time)
    assert [stage.seeds for stage in stages] == seeds
    assert {stage.steps for stage in stages if stage.equal_time} == {500}
    # A repeated command finds all five seeds done, and must come to the same stages.
    assert list(trial.stages(done.values)) == stages
    del done["vdn", 1, True]
    assert [stage.seeds for stage in trial.stages(done.values)] == [3, 3]


@pytest.mark.integration
def test_a_summary_names_the_machine_that_trained_its_run(monkeypatch):
    monkeypatch.setattr("polymode.training.loop.machine", lambda: "Another machine")
    run = polymode.train("xor", "pg-ind", out="run", steps=1, quiet=True)
    (summary,) = summarise_runs([run])
    assert summary.machine == "Another machine"


def test_each_environments_committed_summaries_are_all_of_one_budget():
    found = read_folder(ROOT / "results")

    def wanted(env, budget):
        trials = (trial for trial in BUDGETS[budget] if trial.env == env)
        return {
            (method, seed, stage.steps)
            for trial in trials
            for stage in trial.stages(lambda: found)
            for method, seed in product(stage.methods, range(stage.seeds))
        }

    for env in {own.env for own in (*found, *BUDGETS["standard"])}:
        runs = {(run.method, run.seed, run.steps) for run in found if run.env == env}
        assert runs, env
        assert runs in (wanted(env, "standard"), wanted(env, "full")), env
