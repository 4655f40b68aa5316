import re
from pathlib import Path

import numpy as np


def test_the_readme_example_runs():
    text = (Path(__file__).parent.parent / "README.md").read_text(encoding="utf-8")
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), names)
    model, x, why = names["model"], names["x"], names["why"]
    blank = model.predict_proba(names["data"].x_train.mean(0, keepdims=True))[0, why.target]
    np.testing.assert_allclose(why.values.sum(1), model.predict_proba(x).max(1) - blank, atol=1e-4)
