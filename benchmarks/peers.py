"""The other libraries, each given the same units, budget and a tuned model function."""

import time
from collections.abc import Callable
from typing import Any

import captum.attr
import numpy as np
import quantus
import shap
import shapiq
import torch
from captum._utils.models.linear_model import SkLearnRidge
from lime.lime_image import LimeImageExplainer
from torch import Tensor, nn

from .games import Setting


def seconds(work: Callable[[], Any], enough: float = 0.5) -> float:
    """The best of up to five runs, stopping once they have taken `enough` seconds."""
    times: list[float] = []
    while len(times) < 5 and sum(times) < enough:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


class Peers(nn.Module):
    """The model as a module that returns probabilities, run at its fastest batch size."""

    def __init__(self, setting: Setting) -> None:
        super().__init__()
        self.setting, self.base = setting, torch.tensor(setting.baseline)
        self.units = torch.tensor(setting.units)
        network = isinstance(setting.model, nn.Module)
        rows = torch.tensor(np.resize(setting.x, (4096 if network else 16384, *self.base.shape)))
        costs = {}
        for self.batch in (64, 128, 256, 512, 1024, 4096) if network else (16384,):
            costs[self.batch] = seconds(lambda: self(rows), 0.3) / len(rows)
        self.batch = min(costs, key=costs.__getitem__)
        self.row_seconds = costs[self.batch]
        self.eval()

    @torch.no_grad()
    def forward(self, x: Tensor) -> Tensor:
        model, x = self.setting.model, x.reshape(-1, *self.base.shape)
        if not isinstance(model, nn.Module):
            return torch.as_tensor(model.predict_proba(x.numpy()))
        return torch.cat([model(batch) for batch in x.split(self.batch)]).double().softmax(1)

    def game(self, case: np.ndarray) -> tuple[Callable[[np.ndarray], np.ndarray], np.ndarray]:
        """The function from masks over the live units to the predicted class's probability."""
        x = torch.tensor(case)
        target, live = int(self(x).argmax()), np.unique(self.units[x != self.base])
        column = torch.tensor(np.searchsorted(live, self.units).clip(max=len(live) - 1)).ravel()

        def v(masks: np.ndarray) -> np.ndarray:
            scores = []
            for some in torch.tensor(masks, dtype=torch.float32).split(self.batch):
                keep = some.gather(1, column.expand(len(some), -1))
                scores.append(self(torch.lerp(self.base.ravel(), x.ravel(), keep))[:, target])
            return torch.cat(scores).numpy()

        return v, live

    def _each(self, x: np.ndarray, estimate: Callable[[Callable, int], np.ndarray]) -> np.ndarray:
        values = np.zeros((len(x), self.setting.d))
        for row, (v, live) in zip(values, map(self.game, x), strict=True):
            row[live] = estimate(v, len(live))
        return values

    def shap(self, x: np.ndarray, budget: int, seed: int = 0) -> np.ndarray:
        def estimate(v: Callable, d: int) -> np.ndarray:
            explainer = shap.KernelExplainer(v, np.zeros((1, d)))
            return explainer.shap_values(np.ones(d), nsamples=budget - 2, l1_reg=False, silent=True)

        np.random.seed(seed)
        return self._each(x, estimate)

    def shapiq(self, x: np.ndarray, budget: int, seed: int = 0, even: bool = False) -> np.ndarray:
        """Its paired KernelSHAP; `even` draws all sizes equally often, as Leverage SHAP does."""
        rng = np.random.default_rng(seed)

        def estimate(v: Callable, d: int) -> np.ndarray:
            method = shapiq.KernelSHAP(
                d,
                pairing_trick=True,
                sampling_weights=np.ones(d + 1) if even else None,
                random_state=int(rng.integers(2**31)),
            )
            return method.approximate(min(budget, 2**d), v).get_n_order_values(1)

        return self._each(x, estimate)

    def lime(self, x: np.ndarray, budget: int) -> None:
        """Its image explainer takes any units and baseline, so every case goes as a flat image."""
        explainer, segments = LimeImageExplainer(feature_selection="none"), self.setting.units
        for case in x:
            explainer.explain_instance(
                case.reshape(1, -1, 1),
                lambda rows: self(torch.as_tensor(rows)).numpy(),
                hide_color=self.setting.baseline.reshape(1, -1, 1),
                top_labels=1,
                num_samples=budget,
                batch_size=self.batch,
                segmentation_fn=lambda _: segments.reshape(1, -1),
            )

    def captum_surrogate(self, x: np.ndarray, budget: int, lime: bool) -> None:
        method = captum.attr.Lime(self, SkLearnRidge()) if lime else captum.attr.KernelShap(self)
        for case in torch.tensor(x).split(1):
            method.attribute(
                case,
                self.base[None],
                int(self(case).argmax()),
                feature_mask=self.units[None],
                n_samples=budget,
                perturbations_per_eval=self.batch,
            )

    def captum_occlusion(self, x: np.ndarray) -> None:
        for cases in torch.tensor(x).split(self.batch):
            captum.attr.FeatureAblation(self).attribute(
                cases,
                self.base[None],
                self(cases).argmax(1),
                feature_mask=self.units[None],
                perturbations_per_eval=max(1, self.batch // len(cases)),
            )

    def quantus(self, x: np.ndarray, values: np.ndarray) -> None:
        """Pixel flipping one unit a step, in both orders: the reverse is the insertion curve."""
        size = np.bincount(self.setting.units.ravel()).max()
        extra = (0, size * self.setting.d - self.base.numel())  # it needs units of one size
        base, units = (
            np.pad(a.ravel(), extra, "edge") for a in (self.setting.baseline, self.setting.units)
        )

        def remove(arr: np.ndarray, indices: np.ndarray, **_: Any) -> np.ndarray:
            np.put_along_axis(arr, indices, base[indices], 1)
            return arr

        metric = quantus.PixelFlipping(
            features_in_step=size,
            normalise=False,
            perturb_func=remove,
            return_auc_per_sample=True,
            disable_warnings=True,
        )
        y = self(torch.tensor(x)).argmax(1).numpy()
        flat = np.pad(x.reshape(len(x), 1, -1), [(0, 0), (0, 0), extra])
        model = nn.Sequential(nn.ZeroPad1d((0, -int(extra[1]))), self).eval() if extra[1] else self
        for sign in (1, -1):
            order = sign * values[:, None, units]
            metric(model, flat, y, order, channel_first=True, softmax=None, batch_size=self.batch)
