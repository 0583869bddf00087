"""Playing beside strangers, and learning a best response to them."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import polymode
from polymode.cli import main
from polymode.nets.inputs import blank_view
from polymode.randomness import new_key
from polymode.training.partners import Partners
from tests.methods.building import method_for
from tests.untrained import untrained_run

BRIEF = {"width": 16, "evals": 1, "quiet": True}


def actions_of(run, **options):
    polymode.evaluate(run, episodes=200, greedy=True, save="played.npz", **options)
    return np.load("played.npz")["actions"][:, 0]


def test_a_partner_takes_the_seat_that_it_is_given_or_else_any():
    run = untrained_run("run", "permutation:4", "pg-ind")
    (own,) = np.unique(actions_of(run), axis=0)

    def contrary(obs, legal, agent):
        return (own[agent] + 1) % 4

    assert ((actions_of(run, partner=contrary, seat=2) != own) == [0, 0, 1, 0]).all()
    replaced = actions_of(run, partner=contrary) != own
    assert (replaced.sum(1) == 1).all()
    assert replaced.sum(0).min() > 25


def test_the_command_seats_a_run_or_a_function_from_a_file(capsys):
    run = untrained_run("run", "xor", "pg-ind")
    other = untrained_run("other", "xor", "qmix", seed=1)
    ours, theirs = actions_of(run)[0], actions_of(other)[0]
    Path("bot.py").write_text(f"def act(obs, legal):\n    return {1 - ours[0]}\n")
    for partner, expected in ("other", ours[0] != theirs[1]), ("bot.py:act", 1):
        assert main(["eval", "run", "--partner", partner, "--seat", "1", "--greedy", "--json"]) == 0
        found = json.loads(capsys.readouterr().out)
        assert (found["return"], found["partner"], found["seat"]) == (expected, partner, 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"partner": lambda obs, legal: 7}, "gave 7, which agent . cannot play"),
        ({"partner": lambda obs, legal: 1 / 0}, "ZeroDivisionError"),
        ({"partner": lambda obs: 0}, "takes \\(obs, legal\\)"),
        ({"partner": "run", "seat": 2}, "seat"),
        ({"partner": "missing"}, "missing"),
        ({"seat": 0}, "there is no partner"),
    ],
)
def test_a_bad_partner_is_named(options, message):
    with pytest.raises(polymode.UsageError, match=message):
        polymode.evaluate(untrained_run("run", "xor", "pg-id"), **options)


def test_a_best_response_suits_its_partner_and_resumes_without_it():
    # A value method's play is certain, so the response can always win.
    partner = untrained_run("partner", "xor", "qmix")
    theirs = actions_of(partner)[0]
    run = polymode.train("xor", "pg-id", partners=partner, steps=60_000, callback=bool, **BRIEF)
    assert run.result is None
    shutil.rmtree(partner)
    polymode.resume(run, quiet=True)
    assert polymode.load(run)._config.settings.network == "gru"
    assert (actions_of(run) == 1 - theirs[::-1]).all()
    assert run.result["eval"]["return"] > 0.9


def test_partners_slip_to_legal_actions_ever_more_often_in_half_of_the_games():
    run, games = untrained_run("partner", "permutation:4", "qmix"), 4000
    config = polymode.load(run)._config
    sure = Partners.load([Path(run)], config, config.consent)
    view = blank_view(method_for("permutation:4", "qmix").task, games)
    view = view._replace(legal=np.broadcast_to(np.arange(4) > 0, view.legal.shape))
    view = view._replace(agent=np.broadcast_to(np.arange(4), (games, 4)))
    inputs = view, sure.arriving(games), np.full((games, 4), -7), new_key(0)
    usual, played = (np.array(x.joined(*inputs)[0]) for x in (sure, replace(sure, slips=0.6)))
    assert (played[:, 0] > 0).all()
    assert (played[:, 1:] == -7).all()
    changed = (played != usual)[:, 0].reshape(4, -1).mean(1)
    np.testing.assert_allclose(changed, [0, 0, 0.1, 0.3], atol=0.04)


def test_partners_that_must_hear_their_team_are_refused():
    with pytest.raises(polymode.UsageError, match="polymode distill"):
        polymode.train("xor", "pg-id", partners=untrained_run("ar", "xor", "pg-ar"), **BRIEF)


@pytest.mark.slow
def test_a_response_reads_from_a_partners_moves_which_strategy_it_follows():
    team = polymode.discover("bridge", strategies=8, steps=400_000, quiet=True)
    assert team.result["distinct"] == 2
    run = polymode.train("bridge", "pg-id", partners=team, steps=600_000, quiet=True)
    alone = polymode.evaluate(team, strategy=0, partner=team)["return"]
    assert alone < -0.8 < -0.6 < polymode.evaluate(run, partner=team)["return"]
