import warnings

import matplotlib.pyplot as plt
import pytest


@pytest.fixture(autouse=True)
def _no_warning_and_no_open_figure():
    with warnings.catch_warnings(action="error"), plt.rc_context():
        yield
    plt.close("all")
