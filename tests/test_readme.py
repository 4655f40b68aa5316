import re
from pathlib import Path

import numpy as np


def test_the_readme_example_runs():
    text = (Path(__file__).parent.parent / "README.md").read_text(encoding="utf-8")
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), names)
    model, cases, why = names["model"], names["cases"], names["why"]
    typical = model.predict_proba(names["x"][::2].median().to_frame().T)[0, why.target]
    np.testing.assert_allclose(
        why.values.sum(1), model.predict_proba(cases).max(1) - typical, atol=1e-6
    )
