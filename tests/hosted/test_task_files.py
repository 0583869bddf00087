"""A task's file, and the modules beside it."""

import sys
from pathlib import Path

import pytest
import yaml

import polymode
from polymode.envs.family import CODE
from polymode.envs.registry import define
from polymode.user_code import Code, find_factory

HOSTED = """
import yaml
from polymode import Result, Sight, Simulator, Spec

class Task(Simulator):
    spec = Spec((2,), 2, 1, max_steps=1)

    def reset(self, seed): pass

    def step(self, actions):
        return Result(0.0)

    def observe(self):
        import beside
        return Sight([[yaml.VALUE, beside.VALUE]], [[1, 1]], [0])
"""


@pytest.fixture(autouse=True)
def _forget_the_folders(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "path", list(sys.path))
    before = set(sys.modules)
    yield
    for name in set(sys.modules) - before:
        if str(tmp_path) in (getattr(sys.modules[name], "__file__", None) or ""):
            del sys.modules[name]


def write(folder, **files):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        Path(folder, f"{name}.py").write_text(text)


@pytest.mark.parametrize("name", ["beside", "yaml", "not_yet_loaded"])
def test_each_task_gets_its_own_siblings_and_installed_modules_stay(name, monkeypatch):
    write("installed", not_yet_loaded="VALUE = 'installed'")
    monkeypatch.syspath_prepend("installed")
    for folder in "one", "two":
        task = "import between\ndef make(): return between.VALUE"
        write(folder, task=task, between=f"from {name} import VALUE", **{name: f"VALUE={folder!r}"})
    assert [find_factory(f"{f}/task.py:make")() for f in ("one", "two", "one")] == [
        "one",
        "two",
        "one",
    ]
    assert __import__("yaml") is yaml
    assert __import__("not_yet_loaded").VALUE == "installed"


def test_a_factory_that_imports_late_gets_its_own_sibling():
    for folder in "one", "two":
        task = "def make():\n import beside\n return beside.VALUE"
        write(folder, task=task, beside=f"VALUE = {folder!r}")
    order = ["one", "two", "one"]
    assert [find_factory(f"{folder}/task.py:make")() for folder in order] == order


def test_no_sibling_hides_the_standard_library_or_a_library_of_tasks():
    task = "import random, pettingzoo\ndef make(): return random.Random, pettingzoo.AECEnv"
    write("one", task=task, random="1 / 0", pettingzoo="1 / 0")
    assert [kind.__name__ for kind in find_factory("one/task.py:make")()] == ["Random", "AECEnv"]


def test_a_file_in_a_package_imports_from_it_and_is_still_named_by_its_path():
    task = "from .near import A\nfrom lab.far import B\nclass Task: value = A + B"
    write("project/lab", __init__="", far="B = 2")
    write("project/lab/tasks", __init__="", near="A = 1", task=task)
    kind = find_factory("project/lab/tasks/task.py:Task")
    assert kind.value == 3
    assert Code.of(kind).file == Path("project/lab/tasks/task.py").resolve()


def test_workers_get_the_siblings_of_their_own_task():
    for value, folder in enumerate(["one", "two"]):
        write(folder, task=HOSTED, yaml=f"VALUE = {value}", beside=f"VALUE = {value + 10}")
    find_factory("one/task.py:Task")
    with polymode.make("two/task.py:Task") as env:
        assert env.reset(0)[1].obs.tolist() == [[[1, 11]]]


@pytest.mark.parametrize("path", [r"C:\tasks\env.py", "runs/12:30/env.py"])
def test_a_path_may_hold_a_colon(path):
    definition = define(f"{path}:make")
    code = Code(definition.data["target"])
    assert (definition.family, code.name, code.source.endswith(path)) == (CODE, "make", True)
    with pytest.raises(polymode.UsageError, match=r"env\.py:FACTORY"):
        define(path)
