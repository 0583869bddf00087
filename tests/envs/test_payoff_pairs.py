"""A payoff a player, fractions, and the formats of game theorists."""

import datetime
import io
import json
import zipfile
from fractions import Fraction
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import polymode
from polymode.cli import main
from polymode.envs.matrix.files import as_table, read_payoff
from polymode.errors import UsageError

TEAM = [[4, 0], [0, 2]]
HUNT = [[[4, 4], [0, 3]], [[3, 0], [2, 2]]]
NFG = 'NFG 1 R "Hunt" { "Row" "Column" } { 2 2 }\n'
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)


def read(content, suffix=".csv", team_reward=None):
    path = Path(f"game{suffix}")
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_payoff(path, team_reward)


def workbook(*sheets, hide=False):
    book = openpyxl.Workbook()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    sheet.sheet_state = "hidden" if hide else "visible"
    stream = io.BytesIO()
    book.save(stream)
    return stream.getvalue()


@pytest.mark.parametrize(
    "text",
    [
        '"4,4","0,0"\n"0,0","2,2"',
        ',l,r\nu,"(4,4)","(0,0)"\nd,"(0,0)","(2,2)"',
        ",l,r\nu,(4,4),(0,0)\nd,(0,0),(2,2)",
        ",1,2\n1,[4, 4],[0, 0]\n2,[0, 0],[2, 2]",
        "4 4,0 0\n0 0,2 2",
        "4,4 0,0\n0,0 2,2",
        "  l r\nu (4, 4) (0, 0)\nd (0, 0) (2, 2)",
        "4, 4\t0, 0\n0, 0\t2, 2",
        "(4,4);(0,0)\n(0,0);(2,2)",
        "(4,0; 4,0);(0; 0)\n(0; 0);(2; 2)",
        "$4,$4;$0,$0\n$0,$0;$2,$2",
        '"8/2,4","0,0"\n"0,0","2.0,2"',
        "8/2,0\n0/3,4/2",
        "a,b,payoff\nx,x,(4,4)\nx,y,(0,0)\ny,x,(0,0)\ny,y,(2,2)",
        "a,b,u1,u2\n0,0,4,4\n0,1,0,0\n1,0,0,0\n1,1,2,2",
        "a,a's payoff,b,b's payoff\nx,4,x,4\nx,0,y,0\ny,0,x,0\ny,2,y,2",
        ",a,b,payoff,payoff\n0,x,x,4,4\n1,x,y,0,0\n2,y,x,0,0\n3,y,y,2,2",
        "# a b u1 u2\n0 0 4 4\n0 1 0 0\n1 0 0 0\n1 1 2 2",
        "u2,u1,a,b\n4,4,x,x\n0,0,x,y\n0,0,y,x\n2,2,y,y",
        "row,u1,u2\nu,4,0\nd,0,2",
        "| | l | r |\n|-|:-:|-|\n| **u** | **4,4** | 0,0 |\n| d | 0,0 | `2,2` |",
        "| | l | r |\n|---|---|---|\n| 4 | 0 |\n| 0 | 2 |",
        "| | | l | r |\n|---|---|---|\n| u | 4 | 0 |\n| d | 0 | 2 |",
        "| Ann | | l | r |\n|---|---|---|\n| u | 4 | 0 |\n| d | 0 | 2 |",
        "| | l | r | |\n|---|---|---|---|\n| u | 4 | 0 |\n| d | 0 | 2 |",
    ],
)
def test_spellings_of_one_team_game(text):
    assert read(text).payoff.tolist() == TEAM


@pytest.mark.parametrize(
    ("text", "payoff"),
    [
        ("1,5;0\n0;2,5", [[1.5, 0], [0, 2.5]]),
        ("4,4;1\n0;2,2", [[4.4, 1], [0, 2.2]]),
        ("4,4;0,05\n0,0;2,2", [[4.4, 0.05], [0, 2.2]]),
        ("(1,5);3\n0;2,5", [[-1.5, 3], [0, 2.5]]),
        ('"1,5",3\n0,"2,5"', [[1.5, 3], [0, 2.5]]),
        ('"(1,200)",0.5\n1 300,2', [[-1200, 0.5], [1300, 2]]),
        ('"(1,5)",(7)\n1,2', [[-1.5, -7], [1, 2]]),
        ("Date,2024\n197;47;14,8\n-8;31,5;6", [[197, 47, 14.8], [-8, 31.5, 6]]),
        ("none,all,1/2\n5,0,3\n0,1,9", [[5, 0, 3], [0, 1, 9]]),
        (",u1,u2,d1,d2\nx,1,0,0,5\ny,1,0,0,7", [[1, 0, 0, 5], [1, 0, 0, 7]]),
        ("-1 1/2,¼\n1½,(3/4)", [[-1.5, 0.25], [1.5, -0.75]]),
        (",1/4,1/2\n1/4,5,0\n1/2,0,1", [[5, 0], [0, 1]]),
    ],
)
def test_numbers_that_cannot_be_pairs(text, payoff):
    assert read(text).payoff.tolist() == payoff


@pytest.mark.parametrize(
    ("content", "suffix"),
    [
        ("(4,4),(0,3)\n(3,0),(2,2)", ".csv"),
        ("4,4;0,3\n3,0;2,2", ".csv"),
        ("a,b,reward_a,reward_b\nx,x,4,4\nx,y,0,3\ny,x,3,0\ny,y,2,2", ".csv"),
        ("# Hunt\n\nA, 1\n\n||l|r|\n|-|-|-|\n|u|4, 4|0, 3|\n|d|3, 0|2, 2|\n\nB | 2", ".md"),
        (json.dumps(HUNT), ".json"),
        ('[["4,4", "0,3"], ["3, 0", "2,4/2"]]', ".json"),
        (NFG + "4 4 3 0 0 3 2 2", ".nfg"),
        (workbook([["Notes"]], [["(4,4)", "(0,3)"], ["(3,0)", "(2,2)"]]), ".xlsx"),
    ],
    ids=range(8),
)
def test_unequal_pairs_need_a_team_reward(content, suffix):
    with pytest.raises(UsageError, match=r"no team game.*team_reward=sum"):
        read(content, suffix)
    assert read(content, suffix, "sum").payoff.tolist() == [[8, 3], [3, 4]]
    assert read(content, suffix, "mean").payoff.tolist() == [[4, 1.5], [1.5, 2]]


@pytest.mark.parametrize(
    ("content", "suffix", "cause"),
    [
        ("4,4;0,0\n0,0;2,2", ".csv", "row 1: .*pair or a decimal"),
        ("4,4;0\n0;2,2", ".csv", "pair or a decimal"),
        ('"(4,3)",0\n0,"(2,1)"', ".csv", "pair or a decimal"),
        ('"4,4","0,3"\n"3,0",2', ".csv", "pair or a decimal"),
        ("100 100,0\n0,200 200", ".csv", "pair or a decimal"),
        ("4 4,0 0\n0,2 2", ".csv", "row 2: '0' .*one number"),
        ("(4,4,4),(0,0,0)\n(0,0,0),(2,2,2)", ".csv", "3 payoffs, but the table has 2"),
        (",l,r\nu,4,4,0,0\nd,0,0,2,2", ".csv", "in brackets"),
        ("4/4,1/3\n3/1,2/2", ".csv", "pair or a fraction"),
        ("4,1/0\n3,2", ".csv", "not finite"),
        ("a,b,x,y\n0,0,4,4\n0,1,0,3\n1,0,3,0\n1,1,2,2", ".csv", "a payoff a player"),
        ("| | l | r |\n|---|---|---|\n| u | 4 |\n| d | 0 |", ".md", "ragged"),
        ("|l|r|\n|-|-|\n|5|2|\n|-|-|\n|3|4|", ".md", "row 4: .*not a number"),
        ("|l|r|\n|-|-|\n|5|2|\n\n|l|r|\n|-|-|\n|3|4|", ".md", "row 5: a second table"),
        ("[[1, 1" + "0" * 400 + "], [1, 1]]", ".json", "too large"),
        (NFG + "4 4 0 0", ".nfg", "needs 8 payoffs"),
        (NFG + "4 4 0 0\n0 x 2 2", ".nfg", "row 3: 'x' is not a number"),
        (NFG + '{ { "" 1 1 } }\n1 0 0 2', ".nfg", "row 3: '2' is no outcome"),
        (NFG + '{ { "" 1 } } 1 0 0 1', ".nfg", "1 payoffs for 2 players"),
        (NFG.replace("2 2", "2"), ".nfg", "strategies for 1"),
        (NFG.replace("2 2", "99999 99999"), ".nfg", "too large"),
        (NFG.replace("NFG", "EFG"), ".nfg", "does not start"),
        (b"PK\x03\x04", ".xlsx", "not a whole"),
        (workbook(TEAM, TEAM), ".xlsx", "both hold numbers"),
        (workbook([[4, 0, "=1+1"], [0, 2, "=2+1"]]), ".xlsx", "C1 has no saved result"),
        (workbook([[4, 0], [0, datetime.date(2024, 1, 2)]]), ".xlsx", "B2 is a date"),
        (workbook([{"XFD": 1}] * 70), ".xlsx", "too large"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "workbook",
)
def test_refusals(content, suffix, cause):
    with pytest.raises(UsageError, match=cause):
        read(content, suffix)


def test_gambit_names_comment_and_null_outcome():
    table = read(
        'NFG 1 R "a \\"{b}\\"" { "Ann" "B \\"o\\"" }\n{ { "2" "1" "{" } { "" "" } }\n"note"\n'
        '{ { "one" 1/2, 0.5 } { "}" -3 -3 } }\n1 0 2 0 0 1\n',
        ".nfg",
    )
    assert table.payoff.tolist() == [[0.5, 0], [0, 0], [-3, 0.5]]
    assert (table.agents, table.actions) == (("Ann", 'B "o"'), (("2", "1", "{"), ("0", "1")))


def test_a_workbook_keeps_labels_and_skips_hidden_sheets():
    rows = [["Hunt"], [], [None, None, "l", "r"], [None, "u", 1.234, 0], [None, "d", "1/2", 2]]
    table = read(workbook(rows, TEAM, hide=True), ".xlsx")
    assert table.payoff.tolist() == [[1.234, 0], [0.5, 2]]
    assert table.actions == (("u", "d"), ("l", "r"))


def test_an_oversized_workbook_is_not_unpacked():
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet1.xml", bytes(11_000_000))
    with pytest.raises(UsageError, match="10 MB unpacked"):
        read(stream.getvalue(), ".xlsx")


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr("polymode.extras.find_spec", lambda name: None)
    with pytest.raises(UsageError, match=r"pip install '\.\[xlsx\]'"):
        read(workbook(TEAM), ".xlsx")


def test_a_last_axis_is_an_agent_or_the_players(caplog):
    equal = np.stack([TEAM, TEAM], axis=-1)
    assert as_table(equal.tolist()).payoff.tolist() == TEAM
    assert as_table(equal, "mean").payoff.tolist() == TEAM
    assert not caplog.text
    three = [[[0, 1], [2, 3]], [[4, 5], [6, 7]]]
    assert read(json.dumps(three), ".json").payoff.tolist() == three
    assert "read as 3 agents" in caplog.text
    assert as_table(equal).payoff.shape == (2, 2, 2)
    with pytest.raises(UsageError, match="no team game"):
        as_table([[tuple(cell) for cell in row] for row in three])
    with pytest.raises(UsageError, match="put the players last"):
        as_table(np.ones((2, 3, 3)), "sum")


@seeded
@given(
    array_shapes(min_dims=2, max_dims=4, min_side=2, max_side=3).flatmap(
        lambda shape: arrays(int, (*shape, len(shape)), elements=st.integers(-1200, 1200))
    ),
    st.sampled_from([1, 4]),
    st.sampled_from(["({})", '"{}"', "[{}]"]),
    st.sampled_from([",", ", ", " "]),
)
def test_every_form_gives_the_sum_of_the_players_payoffs(payoff, below, wrap, mark):
    *shape, players = payoff.shape
    joints = [joint[::-1] for joint in np.ndindex(*shape[::-1])]
    paid = {joint: [str(Fraction(int(x), below)) for x in payoff[joint]] for joint in joints}
    agents = list("abcd"[:players])

    def lines(rows):
        return "\n".join(",".join(map(str, row)) for row in rows)

    cell = {joint: wrap.format(mark.join(paid[joint])) for joint in joints}
    head = 'NFG 1 R "" { ' + '"" ' * players + "} { " + " ".join(map(str, shape)) + " } "
    outcomes = "".join(f'{{ "" {", ".join(paid[joint])} }}' for joint in joints[::-1])
    columns = [*agents, *(f"payoff {agent}" for agent in agents)]
    files = [
        (lines([[*agents, "payoff"], *([*joint, cell[joint]] for joint in joints)]), ".csv"),
        (lines([columns, *([*joint, *paid[joint]] for joint in joints)]), ".csv"),
        (json.dumps((payoff / below).tolist()), ".json"),
        (head + " ".join(x for joint in joints for x in paid[joint]), ".nfg"),
        (f"{head}{{ {outcomes} }} " + " ".join(map(str, range(len(joints), 0, -1))), ".nfg"),
    ]
    if players == 2:
        rows = [["xyz"[i], *(cell[i, j] for j in range(shape[1]))] for i in range(shape[0])]
        files.append((lines(rows), ".csv"))
    for text, suffix in files:
        assert np.array_equal(read(text, suffix, "sum").payoff, payoff.sum(-1) / below), text


@settings(seeded, max_examples=300)
@given(
    st.sampled_from([("", ".csv"), ("|a|b|\n|-|-|\n", ".md"), (NFG, ".nfg"), (NFG[:-8], ".nfg")]),
    st.lists(st.sampled_from([*'012,,;/()[]{}"| \n\n-½', "(1,1)", '{ "" 1 1 }', " 1 "])),
)
def test_any_text_gives_a_finite_game_or_a_usage_error(start, pieces):
    try:
        payoff = read(start[0] + "".join(pieces), start[1]).payoff
    except UsageError as error:
        assert "game." in str(error)
    else:
        assert np.isfinite(payoff).all()


def test_analyze_takes_arrays_and_lists():
    for game in np.eye(2), [[1, 0], [0, Fraction(1)]], list(np.eye(2)), ((1, 0), (0, 1)):
        assert polymode.analyze(game).modes == 2
    assert polymode.analyze(HUNT, team_reward="sum")["optimal_value"] == 8


@pytest.mark.parametrize(
    "game", [None, 3, {}, b"xor", [], [[1, 2], [3]], [[1j, {1}]], np.ones(3), np.eye(2) * np.nan]
)
def test_analyze_refuses_what_is_no_game(game):
    with pytest.raises(UsageError):
        polymode.analyze(game)


def test_team_reward_on_the_command_line(capsys):
    Path("hunt.json").write_text(json.dumps(HUNT))
    assert main(["analyze", "hunt.json", "--json", "--set", "team_reward=sum"]) == 0
    assert json.loads(capsys.readouterr().out)["optimal_value"] == 8
    for words, cause in {
        "hunt.json": "no team game",
        "hunt.json --set team_reward=max": "mean, sum",
        "hunt.json --set teamreward=sum": "'team_reward'",
        "xor --set team_reward=sum": "for payoff files",
    }.items():
        assert main(["analyze", *words.split()]) == 2
        assert cause in capsys.readouterr().err
