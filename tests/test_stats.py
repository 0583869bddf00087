import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from polymode.stats import (
    clearly_better,
    interquartile_mean,
    lead,
    lead_in_rate,
    mean_rate,
    probability_of_improvement,
    sign_test,
)

# Few distinct values, so that ties are common.
SCORES = st.lists(st.integers(-8, 8).map(lambda n: n / 3), min_size=1, max_size=13)
seeded = settings(max_examples=100, derandomize=True, deadline=None, database=None)


@seeded
@given(SCORES)
def test_the_iqm_is_the_trimmed_mean_that_rliable_takes(scores):
    value, low, high = found = interquartile_mean(scores)
    assert value == pytest.approx(stats.trim_mean(scores, 0.25))
    assert found == interquartile_mean(scores[::-1])
    if len(scores) < 3:
        assert low is high is None
    else:
        assert min(scores) - 1e-9 <= low <= high <= max(scores) + 1e-9


@seeded
@given(SCORES, SCORES)
def test_improvement_is_the_mann_whitney_statistic_that_rliable_takes(ours, theirs):
    chance = probability_of_improvement(ours, theirs).value
    wins = stats.mannwhitneyu(ours, theirs, method="asymptotic").statistic
    assert chance == pytest.approx(wins / len(ours) / len(theirs))
    assert chance + probability_of_improvement(theirs, ours).value == pytest.approx(1)


@pytest.mark.filterwarnings("error")
def test_equal_scores_give_exactly_that_score():
    assert interquartile_mean([0.1] * 7) == (0.1, 0.1, 0.1)
    assert probability_of_improvement([0.1] * 5, [0.1] * 6) == (0.5, 0.5, 0.5)
    assert lead([0.1] * 3, [0.1] * 7) == (0, 0, 0)
    assert lead([0.1] * 3, [0.0] * 7) == (0.1, 0.1, 0.1)


@pytest.mark.filterwarnings("error")
def test_a_lead_over_equal_scores_has_the_interval_of_the_other_side():
    # Student's t with 2 degrees of freedom, times a standard error of 1/√3.
    margin = 4.30265 / 3**0.5
    assert lead([1, 2, 3], [0.1] * 7) == pytest.approx((1.9, 1.9 - margin, 1.9 + margin), abs=1e-4)
    assert lead([1, 2], [0.1] * 7) == (pytest.approx(1.4), None, None)


def test_the_sign_test_counts_the_tosses_that_are_at_least_as_good():
    chances = [sign_test(*case) for case in [(5, 5), (9, 10), (0, 3)]]
    assert chances == pytest.approx([1 / 32, 11 / 1024, 1])


def test_training_and_its_intervals_do_not_load_scipy_stats():
    code = (
        "import sys, numpy, polymode.training.launch, polymode.report.text.runs;"
        "import polymode.stats as s; assert 'scipy.special' not in sys.modules;"
        "s.mean_interval(numpy.arange(3.0)); s.share_interval(1, 3);"
        "print('scipy.stats' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


@pytest.mark.parametrize("seeds", [5, 10, 23])
def test_intervals_are_those_of_a_plain_percentile_bootstrap(seeds):
    rng = np.random.default_rng(seeds)
    ours, theirs = rng.lognormal(size=seeds), rng.lognormal(size=seeds)

    def iqm(scores, axis):
        return stats.trim_mean(scores, 0.25, axis)

    def chance(a, b, axis):
        return (a[..., :, None] > b[..., None, :]).mean((-1, -2))

    plain = {"method": "percentile", "n_resamples": 20_000, "rng": rng}
    expected = stats.bootstrap([ours], iqm, **plain).confidence_interval
    assert interquartile_mean(ours)[1:] == pytest.approx(expected, abs=0.05 * np.ptp(expected))
    expected = stats.bootstrap([ours, theirs], chance, **plain).confidence_interval
    assert probability_of_improvement(ours, theirs)[1:] == pytest.approx(expected, abs=0.041)


def test_a_lead_needs_five_seeds_and_is_rarely_found_between_equals():
    assert clearly_better([6, 7, 8, 9, 10], [1, 2, 3, 4, 5])
    assert not clearly_better([1, 2, 3, 4, 5], [6, 7, 8, 9, 10])
    assert not clearly_better([7, 8, 9, 10], [1, 2, 3, 4, 5])
    pairs = np.random.default_rng(0).normal(size=(400, 2, 5))
    assert np.mean([clearly_better(a, b) or clearly_better(b, a) for a, b in pairs]) < 0.05


@pytest.mark.parametrize("hits", [0, 2, 10])
def test_seeds_that_are_all_or_nothing_get_the_exact_interval_of_a_share(hits):
    exact = stats.binomtest(hits, 10).proportion_ci()
    assert mean_rate([1] * hits + [0] * (10 - hits)) == pytest.approx((hits / 10, *exact))


def test_rates_that_vary_keep_their_intervals_and_equal_ones_prove_no_tie():
    rates = [0.5, 0.6, 0.7]
    assert mean_rate(rates)[1:] == pytest.approx(stats.ttest_1samp(rates, 0).confidence_interval())
    assert lead_in_rate(rates, [0, 0, 0]) == lead(rates, [0, 0, 0])
    margin = 1 - 0.025 ** (1 / 3)
    assert lead_in_rate([1] * 3, [1] * 3) == pytest.approx((0, -margin, margin))
