import shlex
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import polymode
from polymode.analysis.ranking import rank_runs
from polymode.cli import main
from polymode.experiments.plan import plan_runs, write_plan
from polymode.experiments.values import split_values
from polymode.report.figures.files import file_stem
from polymode.report.text.commands import train_commands
from polymode.runs.folder import RunFolder
from polymode.training.workers.jobs import Job
from polymode.training.workers.schedule import Schedule

seeded = settings(max_examples=200, derandomize=True, deadline=None, database=None)


def plan(methods, options=None, grid=None, seeds=1):
    return plan_runs("permutation:4", methods.split(), seeds, options or {}, grid or {})


def test_every_method_gets_the_largest_default_budget():
    alone = [plan(method)[Path(method, "seed-0")].steps for method in ("vdn", "pg-id")]
    assert alone[0] < alone[1]
    assert [config.steps for config in plan("vdn pg-id").values()] == [alone[1]] * 2
    assert [config.steps for config in plan("vdn pg-id", {"steps": "1e3"}).values()] == [1000] * 2


def test_settings_and_sweeps_go_to_the_methods_that_have_them():
    grid = {"lr": ["1e-3", 0.001, ".01"], "order": ["fixed", "RANDOM"]}
    runs = plan("VDN pg-ar vdn", {"double_q": "off", "width": 8, "seed": 4}, grid, seeds=2)
    assert sorted({path.parent.name for path in runs}) == [
        "pg-ar,lr=0.001,order=fixed",
        "pg-ar,lr=0.001,order=random",
        "pg-ar,lr=0.01,order=fixed",
        "pg-ar,lr=0.01,order=random",
        "vdn,lr=0.001",
        "vdn,lr=0.01",
    ]
    assert len(runs) == 12
    config = runs[Path("vdn,lr=0.01/seed-5")]
    assert (config.seed, config.settings.lr, config.settings.double_q) == (5, 0.01, False)
    assert {config.settings.width for config in runs.values()} == {8}


def test_hosted_runs_share_the_cores_and_each_form_of_a_task_gets_a_table():
    env, grid = "pettingzoo:mpe2.simple_spread_v4", {"env.N": [2, 3]}
    runs = plan_runs(env, ["pg-id"], 500, {"team_reward": "sum"}, grid, jobs=1000)
    firsts = {path: config for path, config in runs.items() if config.seed == 0}
    assert [config.spec.agents for config in firsts.values()] == [2, 3]
    assert {config.environment.options["workers"] for config in firsts.values()} == {1}
    for _ in range(2):
        write_plan(Path("out"), firsts, overwrite=False)
    tables = rank_runs("out").tables
    assert [table.env for table in tables] == [f"{env} env.N=2", f"{env} env.N=3"]
    (command,) = train_commands(tables[0].rows[0]._variant)
    assert {"env.N=2", "team_reward=sum"} <= set(shlex.split(command))


def test_a_folder_is_kept_extended_or_refused_but_never_mixed():
    write_plan(Path("out"), plan("vdn"), overwrite=False)
    Path("out/vdn/seed-0/result.json").write_text("kept")
    write_plan(Path("out"), plan("vdn iql", {"checkpoint_seconds": 1}, seeds=2), overwrite=False)
    assert len(list(Path("out").glob("*/*/config.json"))) == 4
    with pytest.raises(polymode.UsageError, match="steps=300000, not steps=400000"):
        write_plan(Path("out"), plan("pg-id vdn"), overwrite=False)
    assert not Path("out/pg-id").exists()
    assert Path("out/vdn/seed-0/result.json").read_text() == "kept"
    write_plan(Path("out"), plan("pg-id vdn"), overwrite=True)
    assert not Path("out/vdn/seed-0/result.json").exists()


def test_a_comparison_that_began_under_earlier_defaults_goes_on_under_them():
    earlier = plan("vdn", {"width": 8, "lr": 0.5, "steps": 5000})
    write_plan(Path("out"), {k: replace(v, defaults=1) for k, v in earlier.items()}, False)
    write_plan(Path("out"), plan("vdn", {"lr": 0.5}, seeds=2), overwrite=False)
    first, second = (RunFolder(f"out/vdn/seed-{seed}").read_config() for seed in (0, 1))
    assert replace(first, seed=1) == second
    with pytest.raises(polymode.UsageError, match="width=8, not width=64"):
        write_plan(Path("out"), plan("vdn", {"width": 64}), overwrite=False)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("compare xor vdn", "--out"),
        ("compare xor vdn qmx --out o", "Did you mean 'qmix'"),
        ("compare xor vdn iql --out o --set order=random", "it is for pg-ar"),
        ("compare xor pg-id qmix --out o --set mixer_widht=4", "Did you mean 'mixer_width'"),
        ("compare xor vdn pg-id --out o --set encoder=attention", "entities"),
        ("compare xor vdn --out o --sweep lr", "KEY=A,B"),
        ("compare xor vdn --out o --sweep lr=", "KEY=A,B"),
        ("compare xor vdn --out o --sweep workers=1,2", "Cannot sweep workers"),
        ("compare xor vdn --out o --sweep env.N=1,2", "no constructor arguments"),
        ("compare xor vdn --out o --sweep lr=0.1,fast", "must be a number"),
        ("compare xor vdn --out o --sweep steps=1,2", "same steps"),
        ("compare xor vdn --out o --seeds 0", "seeds must be"),
        ("compare xor vdn --out o --jobs 0", "jobs must be"),
        ("report nowhere --out r.html", "no run folder at nowhere"),
        ("report . --out r.html", "not a run folder"),
        ("report . --out r.pdf", ".html"),
    ],
)
def test_a_mistake_exits_2_with_one_line_and_writes_nothing(line, cause, capsys):
    assert main(shlex.split(line)) == 2
    out, err = capsys.readouterr()
    assert cause in err
    assert (out, err.count("\n")) == ("", 1)
    assert not list(Path().iterdir())


@seeded
@given(st.lists(st.sampled_from(["1e-3", "gru", "[1,2]", '{"a":[1,2],"b":3}', "(2, 3)", '"a,[b"'])))
def test_swept_values_split_at_the_commas_between_them(values):
    assert split_values(", ".join(values)) == values


@seeded
@given(st.sets(st.text("aA ,/\\.=é", max_size=4).map("vdn".__add__), min_size=2))
def test_different_labels_get_different_plain_file_names(labels):
    stems = {file_stem(label).lower() for label in labels}
    assert len(stems) == len(labels)
    assert all(stem.isascii() and not {"/", "\\", " "} & set(stem) for stem in stems)


def test_a_worker_keeps_to_its_variant_then_takes_a_free_one_then_helps():
    a, b, c, c_too = Job("1", "a"), Job("2", "b"), Job("3", "c"), Job("4", "c")
    assert Schedule([a, c, c_too]).take("a", ["b"]) == a
    assert Schedule([b, c, c_too]).take("a", ["c"]) == b
    assert Schedule([b, c, c_too]).take("a", ["b", "c"]) == c


def test_a_last_short_run_is_left_to_the_worker_that_has_compiled_it():
    last = Job("1", "a")
    schedule = Schedule([last])
    schedule.timed(last, 15)
    schedule.timed(last, 4)
    assert schedule.take("b", ["a"]) is None
    assert schedule.take("b", []) == last
    assert schedule.take("a", []) is None
