import re

import matplotlib
import numpy as np
import pytest
from matplotlib.image import imread

from polymode.analysis.payoff import analyze_table
from polymode.envs.matrix.table import PayoffTable
from polymode.errors import UsageError
from polymode.report.figures.heatmaps import draw_analysis, draw_joint_tables
from polymode.report.text.analysis import describe

XOR = PayoffTable(np.array([[0.0, 1], [1, 0]]), ("Ann", "Bo"), (("up", "$\\bad{$"), ("l", "r")))


def words(table):
    return " ".join(describe(analyze_table(table)).split())


def svg_texts(path):
    return re.findall(r"<text[^>]*>([^<]*)</text>", path.read_text("utf-8"))


def test_description_proves_its_verdict_with_the_tables_labels():
    text = words(XOR)
    assert "Not IGM-representable (exact): (up, r) and ($\\bad{$, l) are optimal" in text
    assert "(up, l), which pays only 0" in text
    assert "0.666667 (exact)" in text
    assert "at most 0.5 (exact)" in text
    assert "(bounds)" not in text


def test_description_labels_bounds_and_states_limits():
    payoff = np.random.default_rng(0).random((5, 5, 5))
    payoff[0, 1, 2] = 5
    text = words(PayoffTable.unlabelled(payoff))
    assert text.count("(bounds)") == 2
    assert "up to 81 joint actions" in text


def test_description_keeps_digits_under_a_large_offset():
    assert "from 1000000000 to 1000000001" in words(PayoffTable.unlabelled(XOR.payoff + 1e9))


def test_analysis_picture_has_the_fits_and_literal_labels(tmp_path):
    settings = dict(matplotlib.rcParams.copy().find_all("text|svg"))
    draw_analysis(analyze_table(XOR), tmp_path / "new" / "xor.svg", learned=np.zeros((2, 2)))
    expected = {"$\\bad{$", "Ann", "0.333", "squared error 0.6667", "squared error 2"}
    assert expected <= set(svg_texts(tmp_path / "new" / "xor.svg"))
    assert dict(matplotlib.rcParams.find_all("text|svg")) == settings


def test_first_half_of_the_agents_is_on_the_rows(tmp_path):
    table = PayoffTable.unlabelled(np.arange(100.0, 124).reshape(2, 3, 2, 2))
    draw_joint_tables({"Payoff": table.payoff}, table, tmp_path / "game.svg")
    texts = svg_texts(tmp_path / "game.svg")
    assert texts[:5] == ["00", "01", "10", "11", "agent 2, agent 3"]
    assert texts[5:12] == ["00", "01", "02", "10", "11", "12", "agent 0, agent 1"]


def test_a_shared_scale_leaves_small_values_pale(tmp_path):
    def dark_pixels(shared_scale):
        panels = {"large": XOR.payoff, "small": XOR.payoff / 100}
        draw_joint_tables(panels, XOR, tmp_path / "game.PNG", shared_scale=shared_scale)
        return np.count_nonzero(imread(tmp_path / "game.PNG")[..., 0] < 0.1)

    assert dark_pixels(False) > 1.5 * dark_pixels(True)


def test_drawing_refusals(tmp_path):
    (tmp_path / "file").touch()
    wide = PayoffTable.unlabelled(np.zeros((2, 300)))
    cases = [
        (XOR.payoff, XOR, "game.bmp", "extension"),
        (XOR.payoff, XOR, "file/game.png", "Cannot write"),
        (np.zeros(4), XOR, "game.png", "shape"),
        (XOR.payoff * np.nan, XOR, "game.png", "not finite"),
        (wide.payoff, wide, "game.png", "limit is 256"),
    ]
    for values, table, name, cause in cases:
        with pytest.raises(UsageError, match=cause):
            draw_joint_tables({"Panel": values}, table, tmp_path / name)
