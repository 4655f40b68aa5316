"""Each step of the estimator, against a slow twin."""

import numpy as np
import pytest
import torch
from enumeration import by_definition
from numpy.testing import assert_allclose, assert_array_equal

from xai_utils.shapley import sampling
from xai_utils.shapley.balance import gram_error
from xai_utils.shapley.design import choose_masks, make_design
from xai_utils.shapley.process import Kernel, Prior, fit_process
from xai_utils.shapley.readout import read_out
from xai_utils.shapley.surrogate import Surrogate


def signs_of(masks):
    return torch.tensor(2.0 * masks - 1)


def test_what_one_part_cannot_take_goes_to_the_others():
    found = sampling.share_out(20, np.array([2.0, 1, 1]), np.array([4.0, 100, 7]))
    assert_allclose(found, [4, 9, 7])


def test_all_masks_together_have_no_gram_error():
    signs, weights, chance = choose_masks(8, 2**7 - 1)
    assert_allclose(gram_error(signs, weights), 0, atol=1e-6)
    assert_array_equal(chance, 1)


@pytest.mark.parametrize(("d", "pairs"), [(14, 42), (30, 150), (60, 240)])
def test_chosen_masks_are_better_balanced_than_random_ones_of_their_sizes(d, pairs, rng):
    signs, weights, _ = choose_masks(d, pairs)
    at_random = rng.permuted(signs, axis=1)
    chosen, unbalanced = (np.square(gram_error(s, weights)).sum() for s in (signs, at_random))
    assert chosen < unbalanced / 3


def test_the_closed_form_of_the_process_equals_enumeration(rng):
    d = 6
    kernel = Kernel(make_design(d, 12).signs, torch.tensor(rng.dirichlet(np.ones(d), size=1)), 3)
    weights = torch.tensor(rng.normal(size=(1, 12, 1)))
    exact = by_definition(lambda m: (kernel(signs_of(m)) @ weights)[0, :, 0].numpy(), d)
    assert_allclose(kernel.shapley_values(weights)[0], exact, atol=1e-12)


def test_held_out_residuals_are_those_of_a_fit_without_the_pair(rng):
    signs = make_design(6, 12).signs
    odd, effects = torch.tensor(rng.normal(size=(1, 12))), torch.ones(1, 6, dtype=torch.float64)
    gram = Kernel(signs, effects / 6, 3)(signs)[0]
    predicted = gram[-1, :-1] @ torch.linalg.solve(gram[:-1, :-1], odd[0, :-1])
    held_out = fit_process(signs, odd, effects, Prior(256, 3, 0.25)).held_out
    assert_allclose(held_out[0, -1], odd[0, -1] - predicted, atol=1e-4)


@pytest.mark.parametrize("d", [7, 13])
def test_the_readout_gives_the_surrogates_shapley_values(d, rng):
    shapes = [(1, 1), (1, d), (1, d, d)]
    constant, linear, quadratic = (torch.tensor(rng.normal(size=shape)) for shape in shapes)
    surrogate = Surrogate(torch.ones(1, 1), constant, linear, quadratic / d)
    exact = by_definition(lambda m: surrogate.odd(signs_of(m))[0].numpy(), d)
    values, variance = (part[0].numpy() for part in read_out(surrogate, 1024))
    assert (np.abs(values - exact) < 1e-6 + 3 * np.sqrt(variance)).all()
    assert variance.max() < 1e-3
