import io
import itertools
import json
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from polymode.envs.matrix.files import read_payoff
from polymode.envs.matrix.files.checks import MAX_BYTES
from polymode.errors import UsageError

GAME = [[1200.5, -30, 0], [0.25, 7, 2]]
XOR = [[0, 1], [1, 0]]
LABELLED = ",left,right,wait\nup,1200.5,-30,0\ndown,0.25,7,2\n"
LONG = "Zoë,José,payoff\ncafé,thé,0\ncafé,bière,1\nGrüße,thé,1\nGrüße,bière,0\n"

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("payoffs")

    def read(content, name="game.csv"):
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_payoff(folder / name)

    return read


def refusal(read, content, name="game.csv"):
    with pytest.raises(UsageError) as error:
        read(content, name)
    assert name in str(error.value)
    return str(error.value)


def npy(array):
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


@pytest.mark.parametrize(
    "text",
    [
        LABELLED,
        LABELLED[1:],
        "Alice\\Bob" + LABELLED,
        "payoff" + LABELLED,
        LABELLED.replace("wait", "reward"),
        LABELLED.replace(",", "\t"),
        LABELLED.replace(",", " "),
        LABELLED.replace(",", ", "),
        LABELLED.replace(",", ",\t"),
        LABELLED.replace(",", ";").replace(".", ","),
        LABELLED.replace("\n", "\r"),
        LABELLED.replace("\n", ",,\r\n\r\n") + ",,,\n",
        LABELLED.replace("-", "−"),
        LABELLED.replace("-30", "(30)").replace("0.25", "25%").replace("1200.5", '"$1,200.50"'),
        "sep=;\n" + LABELLED.replace(",", ";"),
        "Payoff,,,\n,,,\n" + LABELLED,
        "Exported,2024\nBy,Ann\n\n" + LABELLED,
        ",,Bob,\n" + LABELLED,
        ",,,,\n,,left,right,wait\n,up,1200.5,-30,0\n,down,0.25,7,2\n",
        "left,right,wait\n1200.5,-30,0\n0.25,7,2",
        "up,1200.5,-30,0\ndown,0.25,7,2\n",
        "#1,1200.5,-30,0\n#2,0.25,7,2\n",
        "1200.5,-30,0\n0.25,7,2\n",
        "1.200,5;-30;0\n0,25;7;2\n",
        "1\u00a0200,5;-30;0\n0,25;7;2\n",
        ",0,1,2\n0,1200.5,-30,0\n1,0.25,7,2\n",
        ",2,1,0\ndown,0,-30,1200.5\nup,2,7,0.25\n",
        "action,0,1,2\n0,1200.5,-30,0\n1,0.25,7,2\n",
        "0,1,2\n1200.5,-30.0,0.0\n0.25,7.0,2.0\n",
        "# it's \"mine, really\n1.2005e+03 -3.0e+01 0.0e+00\n  2.5e-01   7 2\n# end\n",
        "| | a | b | c |\n|---|---|---|---|\n| x | 1200.5 | -30 | 0 |\n| y | 0.25 | 7 | 2 |\n",
    ],
)
def test_grids_give_the_same_game(read, text):
    assert read(text).payoff.tolist() == GAME


@pytest.mark.parametrize(
    "payoff",
    [
        XOR,
        [[0, 1, 2], [1, 2, 3], [2, 3, 4]],
        [[0, 1, 2], [1, 0, 1], [2, 1, 0]],
        [[1, 2, 3], [2, 4, 6], [3, 6, 9]],
        [[1, 2], [3, 4], [5, 6]],
        [[1, 0], [0, 1], [1, 1]],
        [[1.234, 2.345], [3.456, 0]],
    ],
)
def test_ordinary_bare_games_are_not_taken_for_labels_or_totals(read, payoff):
    assert read("\n".join(",".join(map(str, row)) for row in payoff)).payoff.tolist() == payoff


def test_grid_keeps_its_labels(read):
    assert read(LABELLED).actions == (("up", "down"), ("left", "right", "wait"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_encodings(read, encoding):
    table = read(LONG.encode(encoding))
    assert table.agents == ("Zoë", "José")
    assert table.actions == (("café", "Grüße"), ("thé", "bière"))


def test_cyrillic_code_page(read):
    table = read(";влево;вправо\nвверх;0;1\nвниз;1;0\n".encode("cp1251"))
    assert table.actions == (("вверх", "вниз"), ("влево", "вправо"))


@pytest.mark.parametrize(
    "text",
    [
        LONG,
        LONG.replace("café,thé", "cafe\u0301 ,thé"),
        "My payoff\n\n" + LONG.replace("payoff", "Reward (€)"),
        "PAYOFF,a,b\n0,x,x\n1,x,y\n1,y,x\n0,y,y\n",
        "a,reward,b,notes\nx,0,x,low\nx,1,y\ny,1,x\ny,0,y,low\n",
        ",a,b,payoff\n0,x,x,0\n1,x,y,1\n2,y,x,1\n3,y,y,0\n",
        ",,payoff\n0,0,0\n0,1,1\n1,0,1\n1,1,0\n",
        "0,1,payoff\n1,1,0\n1.0,0,1\n0,1,1\n0,0,0\n",
        "# a b payoff\n0.0e+00 0 0\n0 1.000e+00 1\n1 0 1\n1 1 0\n",
    ],
)
def test_long_tables_give_the_same_game(read, text):
    assert read(text).payoff.tolist() == XOR


def test_integer_labels_go_by_value_and_text_by_first_appearance(read):
    table = read("a,b,payoff\n10,z,1\n10,y,2\n9,y,3\n9,z,4\n")
    assert table.actions == (("9", "10"), ("z", "y"))
    assert table.payoff.tolist() == [[4, 3], [1, 2]]


@pytest.mark.parametrize(
    ("text", "row", "cause"),
    [
        ("5,2\n\n3\n", 3, "ragged"),
        (",l,r\nup,,\ndown,1,2\n", 2, "ragged"),
        ("5;2;3\n4,5,6\n7,8,9\n", 2, "ragged"),
        ("l,r\n0,5,1,5\n2,5,3,5\n", 2, "ragged"),
        ("l,r\n5,2,3\n4,5,6\n", 1, "one cell more"),
        ("5,,3\n4,5,6\n", 1, "missing"),
        ("# note\n5,2\n3,nan\n", 3, "not finite"),
        ("5,2\n3,1e999\n", 2, "not finite"),
        ("5,2\n3,1e40\n", 2, "too large"),
        ("5,1_0\n3,4\n", 1, "not a number"),
        ("#DIV/0!,2,3\n4,5,6\n7,8,9\n", 1, "not a number"),
        ("n/a,n/a\n4,5\n7,8\n", 1, "not a number"),
        ("l,r\nx,2\n3,4\n", 2, "not a number"),
        (",2,3\n4,5,6\n7,8,9\n", 1, "payoffs or labels"),
        (",1\n1,0\n", 1, "payoffs or labels"),
        ("5;2\n1,234;4\n", 2, "ambiguous"),
        ("5;2\n1.234;4\n", 2, "ambiguous"),
        ("0.5;2\n0,5;4\n", 2, "decimal comma"),
        ("0,1\n0,1\n1,0\n", 1, "labels or payoffs"),
        ("0,8,3\n1,2,9\n", 1, "labels or payoffs"),
        ("price,low,mid,high\n10,4,2,9\n20,1,8,3\n30,7,5,2\n", 2, "labels or payoffs"),
        (LABELLED + "Total,1200.75,-23,2\n", 4, "totals row"),
        (",l,r,Sum\nup,1,2,3\ndown,3,4,7\n", 1, "totals column"),
        ("5,2\n3,9\n8,11\n", 3, "totals row"),
        ("5,2,7\n3,9,12\n", 1, "totals"),
        (",l,r\nup,1,2\nup,3,4\n", 3, "duplicate row label"),
        (",l,r\nup,1,2\n,3,4\n", 3, "label is missing"),
        (',l,r\n"up,1,2\ndown,3,4\n', 2, "quote"),
        ("5,2,3\n", 1, "only this row"),
        ("up,1\ndown,2\n", 1, "one action"),
        ("0,0,5\n0,1,6\n1,0,7\n1,1,9\n", 1, "long table"),
        ("a,b,score\nx,x,5\nx,y,6\ny,x,7\ny,y,9\n", 1, "long table"),
        ("action,payoff\nx,1\ny,2\n", 1, "at least 2 agents"),
        ("a,b,payoff\n", 1, "no rows"),
        ("a,b,payoff,reward\nx,x,1,1\n", 1, "both name"),
        (LONG + "café,thé,0\n", 6, "(Zoë=café, José=thé): it is also in row 2"),
        (LONG + "Total,,2\n", 6, "totals row"),
        (LONG.replace("bière,1", "bière,1,5"), 3, "has 4 cells"),
        (LONG.replace("bière,1", "bière"), 3, "missing"),
        ("a,b,payoff\nx,x,1\nx,y,2\n", 2, "holds only 'x'"),
    ],
)
def test_refusals_name_the_row_and_the_cause(read, text, row, cause):
    message = refusal(read, text)
    assert f"row {row}:" in message
    assert cause in message


def test_the_advice_for_ambiguous_labels_works(read):
    assert read("0.0,1\n0,1\n1,0\n").payoff.shape == (3, 2)
    assert read("row\\column,5,3\n4,0,1\n9,1,0\n").actions == (("4", "9"), ("3", "5"))


def test_incomplete_table_names_a_missing_joint_action(read):
    assert "(Zoë=Grüße, José=thé)" in refusal(read, LONG.replace("Grüße,thé,1\n", ""))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[[1, 2],\n [3]]", "row 2: entry [1] has length 1"),
        ("[[1, 2],\n [3,\n NaN]]", "row 3: entry [1][1] is not finite"),
        ("[[1, true], [3, 4]]", "is true, not a number"),
        ('[[1, "2"], [3, 4]]', "text in quotes"),
        ("[[1, [2]], [3, 4]]", "is a list"),
        ("[[1, 2],\n [3, 4],]", "row 2: not valid JSON"),
        ("[1, 2]", "at least 2 agents"),
        ("[[], []]", "empty"),
        ('{"payoff": [[1]]}', "nested lists"),
        pytest.param("[" * 100_000, "too deeply", id="deep"),
        pytest.param("[0," * 100_000, "too deeply", id="deep on the right"),
        pytest.param("[[" + "0," * 1_000_000 + "0]]", "too large", id="large"),
    ],
)
def test_json_refusals(read, text, cause):
    assert cause in refusal(read, text, "game.json")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (npy(np.array([[1, None]])), "real numbers"),
        (npy(np.eye(2) * 1j), "real numbers"),
        (npy(np.array([[1, np.inf]])), "at [0, 1] is not finite"),
        (npy(np.ones(3)), "at least 2 agents"),
        (npy(np.ones((1,) * 21)), "too many agents"),
        (npy(np.eye(2))[:-8], "not a complete"),
        (b"1,2\n3,4\n", "not a complete"),
    ],
    ids=range(7),
)
def test_npy_refusals(read, data, cause):
    assert cause in refusal(read, data, "game.npy")


def test_huge_tables_are_refused_before_they_are_allocated(read):
    header = io.BytesIO()
    fields = {"descr": "<f8", "fortran_order": False, "shape": (10**5, 10**5)}
    np.lib.format.write_array_header_1_0(header, fields)
    diagonal = "a,b,c,d,e,f,payoff\n" + "".join(f"{n}," * 6 + "1\n" for n in range(100))
    tracemalloc.start()
    try:
        assert "too large" in refusal(read, header.getvalue(), "game.npy")
        assert "too large" in refusal(read, diagonal)
        assert tracemalloc.get_traced_memory()[1] < 10_000_000
    finally:
        tracemalloc.stop()


def test_grid_past_the_limit(read):
    assert "too large" in refusal(read, ("5," * 1100 + "5\n") * 1100)


def test_paths_that_hold_no_table(tmp_path):
    (tmp_path / "game.ods").touch()
    (tmp_path / "game.doc").touch()
    (tmp_path / "empty.csv").touch()
    (tmp_path / "renamed.csv").write_bytes(b"PK\x03\x04")
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    causes = {
        "absent.csv": "no such file",
        "": "folder",
        "game.ods": "as CSV",
        "game.doc": "unknown extension",
        "empty.csv": "is empty",
        "renamed.csv": "workbook",
        "huge.csv": "too large",
    }
    for name, cause in causes.items():
        with pytest.raises(UsageError, match=cause):
            read_payoff(tmp_path / name)


def test_reading_does_not_import_jax():
    code = "import sys, polymode.envs.matrix.files; sys.exit('jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def tables(agents):
    shapes = array_shapes(min_dims=2, max_dims=agents, min_side=2, max_side=4)
    return arrays(float, shapes, elements=st.floats(-1e12, 1e12) | st.integers(-2, 3))


@seeded
@given(tables(4), st.randoms())
def test_long_json_and_npy_round_trip(read, payoff, random):
    rows = [f"{','.join(map(str, joint))},{payoff[joint]}" for joint in np.ndindex(payoff.shape)]
    random.shuffle(rows)
    header = ",".join([*"abcd"[: payoff.ndim], "payoff"])
    assert np.array_equal(read("\n".join([header, *rows])).payoff, payoff)
    if payoff.shape[-1] != payoff.ndim - 1:  # Or else the innermost lists could be pairs.
        assert np.array_equal(read(json.dumps(payoff.tolist()), "game.json").payoff, payoff)
    assert np.array_equal(read(npy(np.asfortranarray(payoff)), "GAME.NPY").payoff, payoff)


@seeded
@given(
    tables(2),
    st.sampled_from([(",", "."), ("\t", "."), (";", ","), ("\t", ","), (" ", ".")]),
    st.sampled_from(["", "Alice\\Bob"]),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_labelled_grid_round_trip(read, payoff, marks, corner, newline, encoding):
    separator, decimal = marks
    rows = [[corner, *"αβγδ"[: payoff.shape[1]]]]
    for label, values in zip("wxyz", payoff, strict=False):
        rows.append([label, *(f"{value:.17e}".replace(".", decimal) for value in values)])
    text = newline.join(map(separator.join, rows))
    assert np.array_equal(read(text.encode(encoding)).payoff, payoff)


@pytest.mark.parametrize(("header", "index"), list(itertools.product([False, True], repeat=2)))
def test_numbered_labels_are_never_read_as_payoffs(read, header, index):
    generator = np.random.default_rng(0)
    outcomes = []
    for shape in [(2, 2), (3, 3), (3, 4), (4, 3)] * 10:
        payoff = generator.integers(-50, 50, shape).tolist()
        rows = [[number] * index + row for number, row in enumerate(payoff)]
        rows = [[""] * index + list(range(shape[1]))] * header + rows
        try:
            table = read("\n".join(",".join(map(str, row)) for row in rows))
            outcomes.append("same" if table.payoff.tolist() == payoff else "misread")
        except UsageError:
            outcomes.append("refused")
    assert set(outcomes) == {"same" if header == index else "refused"}


@seeded
@given(st.text('01,,;.-#" \n\n\ta', max_size=30) | st.binary(max_size=30))
def test_any_bytes_give_a_finite_game_or_a_usage_error(read, content):
    try:
        payoff = read(content).payoff
    except UsageError as error:
        assert "game.csv" in str(error)
    else:
        assert payoff.ndim >= 2
        assert np.isfinite(payoff).all()
