"""The study's protocol does not follow the package's defaults."""

import numpy as np
import pytest

import xai_utils as xai
from xai_utils import studies

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def tasks():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XAI_CACHE", "off")
        return studies.faithfulness(effort=0.03)


@pytest.mark.parametrize("pair", [("Forest", "Table MLP"), ("Image MLP", "Image CNN")])
def test_both_models_of_a_kind_get_the_same_cases_right(tasks, pair):
    first, second = (tasks[name] for name in pair)
    assert np.array_equal(first.x, second.x)
    for task in (first, second):
        assert np.array_equal(task.model.predict(task.x), task.y)
        assert np.array_equal(task.right, task.model.predict(task.data.x_test) == task.data.y_test)


def test_all_such_biopsies_are_chosen_and_ten_images_a_class_in_turn(tasks):
    assert len(tasks["Forest"].x) == np.sum(tasks["Forest"].right & tasks["Table MLP"].right)
    turns = tasks["Image CNN"].y.reshape(10, 10)
    assert (np.sort(turns, axis=1) == np.arange(10)).all()


def test_the_forest_is_explained_at_the_stated_budgets_and_baselines(tasks):
    task = tasks["Forest"]
    found = {
        method: xai.explain(task.model, task.x[:1], **task.plan(method))
        for method in [*studies.METHODS, "shapley"]
    }
    assert [why.baseline for why in found.values()] == ["median", None, "marginal", "median"]
    rows = [why.evaluations[0] for why in found.values()]
    assert np.allclose(rows, [31, 500, 15_001, 500], rtol=0.1)
