"""Arrays, from a dict or an .npz file: their task, labels, layout and validation split."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import xai_utils as xai


def from_labels(y, **options):
    x = np.arange(len(y), dtype=float)[:, None]
    arrays = {"x_train": x, "y_train": y, "x_test": x[:1], "y_test": y[:1]}
    return xai.Dataset.from_arrays("set", arrays, **options)


@pytest.mark.parametrize(
    "y",
    [[0, 1], [-1.0, 1.0], [True, False], [3, 5, 8] * 3, [0.5, 1.5, 2.5] * 3, list(range(100)) * 3],
)
def test_labels_that_are_surely_classes(y):
    data = from_labels(y)
    assert data.task == "classification"
    assert_array_equal(data.y_train, np.unique(y, return_inverse=True)[1])


def test_a_measurement_is_a_regression_with_every_digit(rng):
    y = rng.normal(size=50)
    data = from_labels(y)
    assert (data.task, data.class_names, data.y_val.dtype) == ("regression", [], np.float64)
    assert_array_equal(data.y_train, y)
    with pytest.raises(ValueError, match="no majority class"):
        _ = data.majority_rate


@pytest.mark.parametrize(
    "y",
    [
        np.arange(100_000, 150_000, 1000),  # prices
        np.arange(18, 80).repeat(5),  # ages
        np.arange(30).repeat(300 // np.arange(1, 31)),  # counts
        np.arange(1, 5.5, 0.5).repeat(9),  # stars
    ],
)
def test_doubtful_labels_ask_for_the_task(y):
    with pytest.raises(ValueError, match=r'task="regression" \(--task regression\)'):
        from_labels(y)
    assert_array_equal(from_labels(y, task="regression").y_train, y)
    assert len(from_labels(y, task="classification").class_names) == len(set(y))


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (["1.5", "tall"], {"task": "regression"}, "holds 'tall'"),
        ([1.5, np.nan], {"task": "regression"}, "without a label"),
        ([f"n{i}" for i in range(30)], {}, "identifier"),
        (["M", "B"], {"class_names": ["ill", "well"]}, "not clear which"),
        ([0, 1], {"class_names": ["p", "q", "r"]}, "2 classes but 3 names"),
        ([0, 1], {"feature_names": ["p", "q"]}, "1 features but 2 names"),
        ([[1, 1], [0, 1]], {}, "one label a case"),
    ],
)
def test_bad_labels_name_their_cause(y, options, message):
    with pytest.raises(ValueError, match=message):
        from_labels(y, **options)


@pytest.mark.parametrize(
    "y", [["owl", "bat"], [b"owl", b"bat"], [0, 1], [[0], [1]], [[1, 0], [0, 1]]]
)
def test_each_case_keeps_its_name(y):
    data = from_labels(y, class_names=["owl", "bat"])
    assert [data.class_names[k] for k in data.y_train] == ["owl", "bat"]


def test_validation_takes_a_share_of_each_class_and_loses_no_case():
    y = np.repeat([0, 1], [80, 20])
    data = from_labels(y).with_validation(0.25)
    assert np.bincount(data.y_val).tolist() == [20, 5]
    again = data.with_validation(0.2)
    assert_array_equal(again.x_val[:25], data.x_val)
    rows = np.concatenate([again.x_train, again.x_val])[:, 0].astype(int)
    assert sorted(rows) == list(range(100))
    assert_array_equal(np.concatenate([again.y_train, again.y_val]), y[rows])
    assert_array_equal(from_labels(y).with_validation(0.25).x_val, data.x_val)
    assert set(from_labels(y).with_validation(0.25, seed=1).x_val.flat) != set(data.x_val.flat)


def test_validation_of_a_regression_keeps_the_tables_rows_in_step(load_columns):
    data = load_columns({"label": np.arange(60) + 0.5}).with_validation(0.2)
    assert (len(data.y_train), len(data.y_val), len(data.y_test)) == (36, 9, 15)
    assert_array_equal(data.table.train.x, data.x_train[:, 0])
    assert_array_equal((data.y_val - 0.5) ** 2, data.x_val[:, 0])


@pytest.fixture
def load_array(tmp_path):
    def load(x, **options):
        np.savez(tmp_path / "a.npz", X_train=x, y_train=["b", "a"], X_test=x, y_test=["a", "a"])
        return xai.load(tmp_path / "a.npz", **options).x_test

    return load


def test_layouts_that_are_sure(load_array, rng):
    colour = rng.random((2, 8, 8, 3), np.float32)
    assert_array_equal(load_array(colour), colour.transpose(0, 3, 1, 2))
    assert_allclose(load_array(np.full((2, 3, 4, 4), 51, np.uint8)), np.full((2, 3, 4, 4), 0.2))
    assert_allclose(load_array(np.full((2, 9, 9), 51, np.uint8)), np.full((2, 1, 9, 9), 0.2))
    assert load_array(np.ones((2, 3, 50))).shape == (2, 3, 50)
    assert load_array(np.ones((2, 50, 1))).shape == (2, 1, 50)


def test_layouts_in_doubt(load_array, rng):
    sensors = rng.random((2, 50, 6), np.float32)
    with pytest.raises(ValueError, match=r"50 channels or 6.*--channels last"):
        load_array(sensors)
    assert_array_equal(load_array(sensors, channels="last"), sensors.transpose(0, 2, 1))
    assert_array_equal(load_array(sensors, channels="first"), sensors)
    with pytest.raises(ValueError, match="could be grey images or series"):
        load_array(np.ones((2, 8, 8)))
    assert load_array(np.ones((2, 8, 8)), kind="image").shape == (2, 1, 8, 8)
    assert load_array(np.ones((2, 8)), kind="series").shape == (2, 1, 8)
    with pytest.raises(ValueError, match="9 channels or 13"):
        load_array(np.ones((2, 9, 9, 13)))


def test_nothing_is_unpickled(load_array):
    with pytest.raises(ValueError, match="plain arrays"):
        load_array(np.array([{}, {}]))
