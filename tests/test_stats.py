"""Intervals and tests, against hand calculations, enumeration and scipy."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from xai_utils import stats


def test_five_unequal_pairs_among_many_equal_ones_are_not_significant():
    scores = pd.DataFrame({"case": np.tile(np.arange(20), 2), "method": np.repeat(["a", "b"], 20)})
    scores["auc"] = np.r_[1:6, np.zeros(35)]
    (found,) = stats.paired_tests(scores, {"auc": -1}).itertuples()
    assert (found.p, found.effect, found.ahead) == (2 / 2**5, 1, "b")


@given(st.lists(st.integers(-3, 3), max_size=10))
def test_wilcoxon_equals_a_count_of_all_signs_whatever_the_ties(differences):
    unequal = np.array([d for d in differences if d])
    ranks = scipy.stats.rankdata(np.abs(unequal))
    sums = np.array([ranks @ np.array(signs) for signs in product([-1, 1], repeat=len(ranks))])
    expected = np.mean(np.abs(sums) >= abs(ranks @ np.sign(unequal)))
    assert stats.wilcoxon([*differences, 0, np.nan]) == pytest.approx(expected)


@pytest.mark.parametrize(("pairs", "method"), [(40, "exact"), (200, "exact"), (900, "asymptotic")])
def test_wilcoxon_equals_scipy_without_ties(rng, pairs, method):
    differences = rng.normal(0.1, size=pairs)
    expected = scipy.stats.wilcoxon(differences, method=method, correction=True).pvalue
    assert stats.wilcoxon(differences) == pytest.approx(expected)


@pytest.mark.parametrize("pairs", [17, 60, 260])
def test_wilcoxon_holds_its_level_when_every_difference_has_one_size(pairs):
    wins = np.arange(pairs + 1)
    p = np.array([stats.wilcoxon(np.where(np.arange(pairs) < count, 1, -1)) for count in wins])
    chance = scipy.stats.binom.pmf(wins, pairs, 0.5)
    for level in (0.001, 0.01, 0.05, 0.1):
        assert chance[p <= level].sum() <= level


def test_the_approximation_of_wilcoxon_allows_for_ties():
    expected = scipy.stats.binomtest(2570, 5000).pvalue
    assert stats.wilcoxon(np.repeat([1, -1], [2570, 2430])) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(("rare", "beats"), [(0, False), (4, False), (5, True)])
def test_a_perfect_model_needs_five_rare_cases_to_beat_the_majority(rare, beats):
    y = np.repeat(["no", "yes"], [100, rare])
    assert stats.beats_majority(y, y, ["yes", "no", "no"]) is beats


def test_the_majority_is_that_of_training_and_losses_count():
    y = np.repeat([0, 1], [10, 3])
    assert stats.beats_majority(y, y, y_train=[1])
    assert not stats.beats_majority(y, y, y_train=[0])
    assert not stats.beats_majority(y, np.zeros(13), y_train=[1], alpha=0.04)  # 10 to 3: p = 0.046
    assert stats.beats_majority(y, np.zeros(13), y_train=[1])
    with pytest.raises(ValueError, match="y_predicted"):
        stats.beats_majority(y, y[:, None], y)


def test_a_case_with_several_labels_counts_once():
    y_train = [[0, 1], [0, 1], [1, 0]]
    for cases, beats in [(4, False), (5, True)]:
        y = np.tile([1, 0], (cases, 1))
        assert stats.beats_majority(y, y, y_train) is beats


def test_the_normalised_drop_is_the_share_of_the_accuracy_that_was_lost():
    original = np.array([True, True, True, True, False])
    drops = stats.normalised_drop(original, [0, 0, 0.5, 1, 0.5])
    assert drops.mean() == pytest.approx((0.8 - 0.4) / 0.8)
    assert np.isnan(stats.normalised_drop([0, 0], [1, 0])).all()


def test_proportion_has_wilsons_interval():
    z, n, share = scipy.stats.norm.ppf(0.975), 20, 0.15
    centre = (share + z**2 / (2 * n)) / (1 + z**2 / n)
    margin = z * np.sqrt(share * (1 - share) / n + z**2 / (4 * n**2)) / (1 + z**2 / n)
    found = stats.proportion(np.arange(n) < 3)
    assert_allclose(found, [share, centre - margin, centre + margin, n, 0])


def test_summarise_keeps_the_order_counts_gaps_and_weighs_strata_alike():
    table = pd.DataFrame({"method": list("zzzzzzaaa"), "set": list("pppqqqppp"), "model": "cnn"})
    table["score"] = [1, 1, 1, 5, 5, np.nan, 0, 3, 9]
    plain = stats.summarise(table, "method", "score")
    assert plain.method.tolist() == ["z", "a"]
    assert_allclose(plain[["mean", "n", "undefined"]], [[13 / 5, 5, 1], [4, 3, 0]])
    assert tuple(plain.iloc[1, 1:]) == stats.estimate([0, 3, 9])
    by_set = stats.summarise(table, ["model", "method"], "score", strata="set")
    assert by_set.iloc[0].tolist() == ["cnn", "z", 3, 3, 3, 5, 1]


@pytest.mark.filterwarnings("error")
def test_spearman_is_quietly_undefined_for_a_constant_or_a_single_unit():
    a = np.array([[1, 2, 3, 4, 5], [7, 7, 7, 7, 7]], np.float32)
    b = np.array([[2, 1, 3, 4, 5], [1, 2, 3, 4, 5]], np.float32)
    assert_allclose(stats.spearman(a, b), [1 - 6 * 2 / (5**3 - 5), np.nan], rtol=1e-12)
    assert_allclose(stats.spearman(a[:, :1], b[:, :1]), [np.nan, np.nan])
    assert stats.spearman(a[:0], b[:0]).shape == (0,)
