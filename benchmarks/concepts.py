"""ConceptSHAP with one decoder for all 256 subsets of 8 concepts, against one decoder for each."""

import os
import time

import numpy as np

import xai_utils as xai
from xai_utils import concepts


def main() -> None:
    data = xai.load("FashionMNIST")
    train = data.x_train[:6000], data.y_train[:6000]
    split = concepts.split(xai.train("cnn", data), "block3", train, data.sample_test(2000))
    vectors = concepts.discover(split, 8)
    os.environ["XAI_CACHE"] = "off"
    seconds, values = [], []
    for refit in (False, True):
        start = time.perf_counter()
        values.append(concepts.concept_shap(split, vectors, refit=refit).values)
        seconds.append(time.perf_counter() - start)
    print(f"Time of refitting ÷ time of one decoder: {seconds[1] / seconds[0]:.1f}")
    print(f"Largest difference in a value: {np.abs(values[0] - values[1]).max():.3f}")


if __name__ == "__main__":
    main()
