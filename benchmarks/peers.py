"""The other libraries, each given the same units, budget and a tuned model function."""

from collections.abc import Callable

import captum.attr
import numpy as np
import shap
import torch
from captum._utils.models.linear_model import SkLearnRidge
from lime.lime_image import LimeImageExplainer
from torch import Tensor, nn

from benchmarks.games import Setting
from benchmarks.shapiq_peer import Shapiq
from benchmarks.timing import seconds
from benchmarks.truth import Function

NETWORK_BATCHES = (64, 128, 256, 512, 1024, 4096)
ESTIMATOR_BATCHES = (16384,)


class Peers(nn.Module):
    """The model as a module that returns probabilities, run at its fastest batch size."""

    def __init__(self, setting: Setting) -> None:
        super().__init__()
        self.setting = setting
        self.base = torch.tensor(setting.baseline)
        self.units = torch.tensor(setting.units)
        batches = NETWORK_BATCHES if isinstance(setting.model, nn.Module) else ESTIMATOR_BATCHES
        rows = torch.tensor(np.resize(setting.x, (batches[-1], *self.base.shape)))
        costs = {}
        for batch in batches:
            self.batch = batch
            costs[batch] = seconds(lambda: self(rows), enough=0.1) / len(rows)
        self.batch = min(costs, key=costs.__getitem__)
        self.row_seconds = costs[self.batch]
        self.eval()

    @torch.no_grad()
    def forward(self, x: Tensor) -> Tensor:
        model = self.setting.model
        x = x.reshape(-1, *self.base.shape)
        if not isinstance(model, nn.Module):
            return torch.as_tensor(model.predict_proba(x.numpy()))
        return torch.cat([model(batch) for batch in x.split(self.batch)]).double().softmax(1)

    def game(self, case: np.ndarray) -> tuple[Function, np.ndarray]:
        """The function from masks over the live units to the predicted class's probability."""
        x = torch.tensor(case)
        target = int(self(x).argmax())
        live = np.unique(self.units[x != self.base])
        column = torch.tensor(np.searchsorted(live, self.units).clip(max=len(live) - 1)).ravel()

        def v(masks: np.ndarray) -> np.ndarray:
            scores = []
            for some in torch.tensor(masks, dtype=torch.float32).split(self.batch):
                keep = some.gather(1, column.expand(len(some), -1))
                scores.append(self(torch.lerp(self.base.ravel(), x.ravel(), keep))[:, target])
            return torch.cat(scores).numpy()

        return v, live

    def each(self, x: np.ndarray, estimate: Callable[[Function, int], np.ndarray]) -> np.ndarray:
        """The values of all cases, from an estimator that takes a game and its live units."""
        values = np.zeros((len(x), self.setting.d))
        for row, (v, live) in zip(values, map(self.game, x), strict=True):
            row[live] = estimate(v, len(live))
        return values

    def shap(self, x: np.ndarray, budget: int, seed: int = 0) -> np.ndarray:
        def estimate(v: Function, d: int) -> np.ndarray:
            explainer = shap.KernelExplainer(v, np.zeros((1, d)))
            return explainer.shap_values(np.ones(d), nsamples=budget - 2, l1_reg=False, silent=True)

        np.random.seed(seed)
        return self.each(x, estimate)

    def shapiq(
        self, process: Shapiq, estimator: str, x: np.ndarray, budget: int, seed: int = 0
    ) -> np.ndarray:
        rng = np.random.default_rng(seed)

        def estimate(v: Function, d: int) -> np.ndarray:
            return process.estimate(estimator, v, d, budget, int(rng.integers(2**31)))

        return self.each(x, estimate)

    def lime(self, x: np.ndarray, budget: int) -> None:
        """Its image explainer takes any units and baseline, so every case goes as a flat image."""
        explainer = LimeImageExplainer(feature_selection="none")
        for case in x:
            explainer.explain_instance(
                case.reshape(1, -1, 1),
                lambda rows: self(torch.as_tensor(rows)).numpy(),
                hide_color=self.setting.baseline.reshape(1, -1, 1),
                top_labels=1,
                num_samples=budget,
                batch_size=self.batch,
                segmentation_fn=lambda _: self.setting.units.reshape(1, -1),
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
        import quantus  # which only the extra `bench` installs

        size = np.bincount(self.setting.units.ravel()).max()
        extra = (0, size * self.setting.d - self.base.numel())  # it needs units of one size
        base = np.pad(self.setting.baseline.ravel(), extra, "edge")
        units = np.pad(self.setting.units.ravel(), extra, "edge")

        def remove(arr: np.ndarray, indices: np.ndarray, **_: object) -> np.ndarray:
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
