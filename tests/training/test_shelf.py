import jax
import numpy as np
import pytest

import polymode
from polymode import shelf
from polymode.envs.registry import open_environment
from polymode.methods.registry import METHODS
from polymode.runs import tensors
from polymode.runs.config import RunConfig
from polymode.shelf import Shelf
from polymode.training import compile_cache, preparing
from polymode.training.program import Program
from polymode.user_code import import_user_module, only_our_code

SMALL = {"num_envs": 8, "width": 8}


@pytest.fixture
def command_line(tmp_path, monkeypatch):
    """Programs are kept as they are for the command line, but in the test's own folder."""

    def in_own_folder(config):
        found = compile_cache.shelf_for(config)
        return Shelf(found.folder and tmp_path / "traced", found.subject)

    monkeypatch.setattr(preparing, "shelf_for", in_own_folder)
    only_our_code.set()
    yield tmp_path / "traced"
    only_our_code.clear()


def program_for(env="two-step", method="pg-id", **settings):
    definition, rules = open_environment(env)
    config = RunConfig.resolve(definition, rules, method, SMALL | settings)
    return preparing.new_program(rules, config)


def trained(**settings):
    program = program_for(**settings)
    state = program.run(program.init(3), np.int32(4), np.float32(1e4))
    return tensors.encode(state, {}), program.evaluate(state, 16, 0, False).returns.tolist()


def test_a_second_run_traces_nothing_and_is_the_same_run(command_line, monkeypatch):
    first = trained()
    with monkeypatch.context() as patch:
        patch.setattr(Program, "learn", None)
        patch.setattr("polymode.play.games._choose", None)
        assert trained() == first
        assert trained(lr=0.1) != first
        with pytest.raises(TypeError, match="not callable"):
            trained(epochs=3)
    only_our_code.clear()
    assert trained() == first


def test_a_run_compiles_its_loop_once(command_line, caplog):
    with jax.log_compiles():
        polymode.train("two-step", "pg-id", out="run", steps=2000, quiet=True, **SMALL, depth=1)
    assert any(command_line.iterdir())
    assert caplog.text.count("Compiling jit(_run)") == 1


def test_nothing_is_kept_once_others_code_is_imported(command_line, tmp_path):
    (tmp_path / "theirs.py").write_text("")
    import_user_module("theirs.py")
    program_for().trace()
    assert not command_line.exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "method"),
    [("bridge", name) for name in METHODS]
    + [(name, "pg-id") for name in ("hanabi:2", "smax:3m", "pitch:academy_corner", "xor")],
)
def test_every_built_in_program_can_be_kept(command_line, env, method):
    kept = trained(env=env, method=method)
    only_our_code.clear()
    assert kept == trained(env=env, method=method)


def test_arguments_that_are_fixed_or_of_another_shape_get_a_program_of_their_own(tmp_path):
    def scaled(x, factor):
        return {"scaled": x * factor}

    for size, factor in (2, 3), (2, 4), (5, 4), (2, 3):
        function = Shelf(tmp_path).jit(scaled, static_argnums=1)
        assert function(np.ones(size), factor)["scaled"].tolist() == [factor] * size
    assert len(list(tmp_path.iterdir())) == 3


def test_a_broken_entry_is_made_again(tmp_path):
    assert Shelf(tmp_path).value("answer", lambda: 1) == 1
    assert Shelf(tmp_path).value("answer", lambda: 2) == 1
    (entry,) = tmp_path.iterdir()
    entry.write_bytes(entry.read_bytes()[:-2])
    assert Shelf(tmp_path).value("answer", lambda: 3) == 3


def test_a_folder_that_cannot_be_written_costs_only_time(tmp_path):
    (tmp_path / "file").touch()
    assert Shelf(tmp_path / "file" / "traced").value("answer", lambda: 1) == 1


def test_a_full_shelf_drops_entries(tmp_path, monkeypatch):
    monkeypatch.setattr(shelf, "MAX_BYTES", 2500)
    for name in "abcde":
        Shelf(tmp_path).value(name, lambda: np.random.default_rng(0).bytes(1000))
    assert len(list(tmp_path.iterdir())) == 2
