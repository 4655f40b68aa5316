import numpy as np
import pandas as pd
import pytest

import xai_utils as xai


@pytest.fixture
def frame(rng):
    frame = pd.DataFrame(
        {
            "Order ID": rng.permutation(60) + 1000,
            "weight": rng.normal(size=60).round(2),
            "town": rng.choice(["Oslo", "Genève", "Rome, Italy"], 60),
            "Outcome": rng.choice(["late", "on time"], 60),
        }
    )
    frame.loc[[3, 9], "weight"] = np.nan
    return frame


@pytest.fixture
def load_text(tmp_path):
    def load(raw, label=None, name="a.csv", **options):
        (tmp_path / name).write_bytes(raw if isinstance(raw, bytes) else raw.encode())
        return xai.load(tmp_path / name, label, **options)

    return load


@pytest.fixture
def load_columns(load_text):
    """Loads 60 rows. Each list repeats to fill its column; x and label are there unless given."""

    def load(columns, sep=",", **options):
        columns = {"x": [row * row for row in range(60)], "label": ["a", "b"]} | columns
        frame = pd.DataFrame({name: np.resize(cells, 60) for name, cells in columns.items()})
        return load_text(frame.to_csv(index=False, sep=sep), **options)

    return load


@pytest.fixture
def load_pair(load_text, tmp_path):
    def load(train, test=None, suffix=".tsv", label=None, **options):
        (tmp_path / f"Set_TEST{suffix}").write_bytes((test or train).encode())
        return load_text(train, label, f"Set_TRAIN{suffix}", **options)

    return load
