"""The .ts format of aeon and sktime. aeon's own reader alters labels and time-stamped values."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from xai_utils._support.checks import MAX_BYTES
from xai_utils.datasets.files import lines_of, read_text
from xai_utils.datasets.options import ReadOptions
from xai_utils.datasets.series import Series, stack_channels

UNEVEN = 1.5  # the longest step between stamps over the shortest; months differ by less
STAMPED = re.compile(r"\(([^()]*),([^(),]*)\)")


def read_ts(path: Path, options: ReadOptions) -> Series:
    """Lines of @tags, then a case a line: channels between colons, and its label after the last."""
    text, _ = read_text(path, options.encoding, MAX_BYTES)
    lines = [(number, line.strip()) for number, line in enumerate(lines_of(text), 1)]
    lines = [(number, line) for number, line in lines if line and line[0] not in "#%"]
    starts = [position for position, (_, line) in enumerate(lines) if line.lower() == "@data"]
    if not starts or starts[0] == len(lines) - 1:
        raise ValueError(f"{path.name} holds no series: they follow a line @data.")
    tags = {}
    for _, line in lines[: starts[0]]:
        tag, *words = line.split()
        tags[tag.lower()] = words
    is_regression = _is_true(tags, "@targetlabel")
    if not is_regression and not _is_true(tags, "@classlabel"):
        raise ValueError(f"{path.name} has no labels: it needs @classLabel or @targetLabel true.")

    cases: list[np.ndarray] = []
    labels = []
    for number, line in lines[starts[0] + 1 :]:
        try:
            case, label = _read_case(line, tags, options.missing or [])
            _check_shape(case, cases[0] if cases else case, tags)
            if not is_regression:
                label = _declared(label, tags["@classlabel"][1:])
        except ValueError as error:
            raise ValueError(f"{path.name}, line {number}: {error}.") from error
        cases.append(case)
        labels.append(label)
    return Series(cases, labels, "regression" if is_regression else "classification")


def _is_true(tags: dict[str, list[str]], tag: str) -> bool:
    return [word.lower() for word in tags.get(tag, [])[:1]] == ["true"]


def _read_case(line: str, tags: dict[str, list[str]], missing: list[str]) -> tuple[np.ndarray, str]:
    body, colon, label = line.rpartition(":")
    if not colon or not label.strip():
        raise ValueError("the series has no label after a colon, so the file may be cut short")
    if _is_true(tags, "@timestamps"):
        channels = _stamped_channels(body)
    else:
        channels = [channel.split(",") for channel in body.split(":")]
    gaps = {"?", *missing}
    numbers = [
        np.array([np.nan if value.strip() in gaps else float(value) for value in channel])
        for channel in channels
    ]
    return stack_channels(numbers), label.strip()


def _stamped_channels(body: str) -> list[list[str]]:
    """The values of channels such as (0,1.5),(1,4). A stamp may be a date, with its colons."""
    if STAMPED.sub("", body).strip(",: \t"):
        raise ValueError("with time stamps, each value is written as (stamp,value)")
    channels = [STAMPED.findall(channel) for channel in re.split(r"(?<=\))\s*:", body)]
    stamps = [[stamp.strip() for stamp, _ in channel] for channel in channels]
    longest = max(stamps, key=len)
    if any(own != longest[: len(own)] for own in stamps):
        raise ValueError("the channels have different time stamps: resample them to the same")
    try:
        times = np.array(longest, float)
    except ValueError:
        times = pd.to_datetime(longest, utc=True).astype("int64").to_numpy()
    steps = np.diff(times)
    if len(steps) and (steps.min() <= 0 or steps.max() > UNEVEN * steps.min()):
        raise ValueError("the time stamps do not rise evenly: resample the series, or fill in ?")
    return [[value for _, value in channel] for channel in channels]


def _check_shape(case: np.ndarray, first: np.ndarray, tags: dict[str, list[str]]) -> None:
    channels = 1 if _is_true(tags, "@univariate") else len(first)
    if len(case) != channels:
        raise ValueError(f"the series has {len(case)} channels, not {channels}")
    if _is_true(tags, "@equallength") and case.shape != first.shape:
        raise ValueError(
            f"the series has {case.shape[1]} steps and the first {first.shape[1]}, "
            "though @equalLength is true"
        )


def _declared(label: str, classes: list[str]) -> str:
    """The class as @classLabel spells it."""
    if not classes or set(label.split()) <= set(classes):
        return label
    alike = [name for name in classes if _loosely(name) == _loosely(label)]
    if len(alike) != 1:
        raise ValueError(f"@classLabel does not list {label!r}")
    return alike[0]


def _loosely(label: str) -> str:
    return label.lower().removesuffix(".0")
