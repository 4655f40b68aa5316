"""Which models are sums of trees, and in which output."""

from xai_utils._support.types import OutputName
from xai_utils.methods.trees.catboost_trees import CATBOOST
from xai_utils.methods.trees.lightgbm_trees import LIGHTGBM
from xai_utils.methods.trees.sklearn_trees import BOOSTING, FOREST, HISTOGRAM_BOOSTING
from xai_utils.methods.trees.tree import Reader
from xai_utils.methods.trees.xgboost_trees import XGBOOST

# By library, and by the name of the class without "Classifier" or "Regressor". So no library is
# imported here, and a subclass, which may predict in its own way, is not taken for its parent.
READERS: dict[tuple[str, str], Reader] = {
    ("sklearn", "DecisionTree"): FOREST,
    ("sklearn", "ExtraTree"): FOREST,
    ("sklearn", "RandomForest"): FOREST,
    ("sklearn", "ExtraTrees"): FOREST,
    ("sklearn", "GradientBoosting"): BOOSTING,
    ("sklearn", "HistGradientBoosting"): HISTOGRAM_BOOSTING,
    ("xgboost", "XGB"): XGBOOST,
    ("xgboost", "XGBRF"): XGBOOST,
    ("lightgbm", "LGBM"): LIGHTGBM,
    ("catboost", "CatBoost"): CATBOOST,
}


def reader_for(model: object) -> Reader | None:
    library = type(model).__module__.partition(".")[0]
    family = type(model).__name__.removesuffix("Classifier").removesuffix("Regressor")
    return READERS.get((library, family))


def additive_output(model: object) -> OutputName | None:
    """The output in which the model's trees add up, or None if it is no tree model."""
    reader = reader_for(model)
    if reader is None:
        return None
    if type(model).__name__.endswith("Regressor"):
        return "value"
    return "probability" if reader.averages_probabilities else "logit"


def why_not(model: object, output: OutputName) -> str | None:
    """Why this output of a model is no sum of trees that can be read, if it is not."""
    reader = reader_for(model)
    if reader is None:
        return (
            f"a {type(model).__name__} is not itself a tree model of scikit-learn, XGBoost, "
            "LightGBM or CatBoost"
        )
    additive = additive_output(model)
    if output != additive:
        return f"its trees add up in the {additive}, not the {output} (pass output={additive!r})"
    return reader.refusal(model)
