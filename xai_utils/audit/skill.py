"""Is the model better than one that ignores its input?"""

from dataclasses import dataclass

import numpy as np

from xai_utils.stats import Estimate, beats_majority, estimate, proportion, sign_test

ALPHA = 0.05


@dataclass(frozen=True)
class Skill:
    score: Estimate  # the accuracy, or a regression's mean absolute error
    floor: float  # the same score of a constant answer
    beats_floor: bool  # by a one-sided paired sign test
    rival: str  # what that constant answer is called
    sentence: str  # the two scores, in words


def classifier_skill(y: np.ndarray, predicted: np.ndarray, y_train: np.ndarray) -> Skill:
    accuracy = proportion(predicted == y)
    majority_rate = float(np.mean(y == np.bincount(y_train).argmax()))
    sentence = (
        f"It is right on {accuracy:.1%} of {accuracy.n} test cases, and always naming the "
        f"commonest class on {majority_rate:.1%}."
    )
    is_better = beats_majority(y, predicted, y_train, ALPHA)
    return Skill(accuracy, majority_rate, is_better, "the majority class", sentence)


def regressor_skill(y: np.ndarray, predicted: np.ndarray, y_train: np.ndarray) -> Skill:
    """The rival is the training median, the constant with the least absolute error."""
    errors = np.abs(y - predicted)
    constant_errors = np.abs(y - np.median(y_train))
    error, floor = estimate(errors), float(constant_errors.mean())
    sentence = (
        f"Its mean absolute error is {error:.6g} on {error.n} test cases, and that of always "
        f"predicting the median is {floor:.6g}."
    )
    is_better = sign_test(constant_errors - errors) <= ALPHA
    return Skill(error, floor, is_better, "a constant", sentence)
