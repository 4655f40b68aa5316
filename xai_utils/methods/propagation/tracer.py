"""One backward pass with altered slopes: the mechanism under LRP and DeepLIFT.

While a `Propagation` runs, it sees each torch operation on a tensor that depends on the input.
Linear ones keep their gradient. The others keep their value and take the gradient of a surrogate
that a rule supplies. Nothing is attached to the model, so shared modules, functional calls and
in-place operations need no special care.
"""

from collections.abc import Callable
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves
from torch.utils.weak import WeakIdKeyDictionary

from xai_utils.methods.propagation.recurrent import CELLS, LAYERS, unrolled

Unary = Callable[[Tensor], Tensor]


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Operations by name, without the underscores of their in-place and operator forms.
MOVES = _names("""
    view view_as reshape reshape_as flatten unflatten ravel squeeze unsqueeze permute transpose t
    swapaxes swapdims movedim moveaxis contiguous clone to type type_as float double cpu cuda get
    getitem setitem copy select narrow index_select gather take_along_dim chunk split tensor_split
    split_with_sizes unbind expand expand_as broadcast_to repeat repeat_interleave tile flip roll
    cat concat concatenate stack hstack vstack unfold pixel_shuffle pixel_unshuffle channel_shuffle
    pack_padded_sequence pad_packed_sequence requires_grad rsub
""")
SUMS = _names("""
    add radd iadd sub isub subtract neg negative sum mean cumsum diff pad interpolate
    avg_pool1d avg_pool2d avg_pool3d adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d
    masked_fill where
""")
DIVISIONS = _names("div divide truediv itruediv true_divide")
PRODUCTS = _names("mul rmul imul multiply")
DENSE = _names("linear matmul rmatmul mm bmm mv addmm einsum")
CONVOLUTIONS = _names("conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d")
GATES = _names("sigmoid hardsigmoid")
ACTIVATIONS = GATES | _names("""
    relu relu6 leaky_relu prelu elu selu celu gelu silu mish softplus softsign tanh hardtanh
    hardswish log_sigmoid threshold clamp clamp_min clamp_max clip
""")
MAXIMA = _names("""
    max_pool1d max_pool2d max_pool3d adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d
    max amax
""")
DROPOUTS = _names("dropout dropout1d dropout2d dropout3d alpha_dropout feature_alpha_dropout")


def rerouted(value: Tensor, surrogate: Tensor) -> Tensor:
    """The value of one tensor, with the gradient of another."""
    return value.detach() + (surrogate - surrogate.detach())


def _live(values: Any) -> list[Tensor]:
    """Weights are frozen, so a tensor needs a gradient only if it depends on the input."""
    return [t for t in tree_leaves(values) if isinstance(t, Tensor) and t.requires_grad]


class Propagation(TorchFunctionMode):
    """Sorts operations into kinds. A subclass gives the rule for each kind."""

    def __init__(self) -> None:
        super().__init__()
        self.is_gate = WeakIdKeyDictionary()  # holds every tensor whose origin was seen
        self.constants: set[str] = set()  # operations whose result has no gradient

    def activation(self, f: Unary, x: Tensor) -> Tensor:
        raise NotImplementedError

    def product(self, a: Tensor, b: Tensor) -> Tensor:
        raise NotImplementedError

    def maximum(self, f: Unary, x: Tensor) -> Tensor:
        return f(x)

    def weighted(self, name: str, func: Callable, args: tuple, kwargs: dict) -> Tensor:
        """A dense layer, a convolution or batch norm."""
        return func(*args, **kwargs)

    def run(self, forward: Unary, x: Tensor) -> Tensor:
        self.is_gate[x] = False
        with self:
            return forward(x)

    def _refuse(self, tensor: Tensor, name: str) -> None:
        """Fail if, and only if, relevance has to pass through this tensor."""

        def fail(gradient: Tensor) -> NoReturn:
            raise NotImplementedError(
                f"{type(self).__name__} has no rule for {name}, which this model uses. "
                "Integrated Gradients and the removal methods need no rules."
            )

        tensor.register_hook(fail)

    def __torch_function__(
        self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        kwargs = dict(kwargs or {})
        live = _live((args, kwargs))
        if not live:
            return func(*args, **kwargs)
        for tensor in live:
            if tensor not in self.is_gate and tensor.grad_fn is not None:
                self._refuse(tensor, f"{tensor.grad_fn.name()} in scripted or custom-gradient code")
        if "input" in kwargs and not args:
            args = (kwargs.pop("input"),)
        name = func.__name__.strip("_")
        gates = name in GATES or (name in MOVES and all(self.is_gate.get(t) for t in live))
        result = self._apply(name, func, args, kwargs, live)
        for tensor in _live(args[0] if name == "setitem" else result):
            self.is_gate[tensor] = gates
        if isinstance(result, Tensor) and not result.requires_grad:
            self.constants.add(name)
        return result

    def _apply(self, name: str, func: Callable, args: tuple, kwargs: dict, live: list) -> Any:
        first_only = len(live) == 1 and bool(args) and live[0] is args[0]
        in_place = kwargs.get("inplace") or func.__name__ in (f"{name}_", "__imul__")

        def f(x: Tensor) -> Any:
            return func(x.clone() if in_place else x, *args[1:], **kwargs)

        if name in LAYERS or name in CELLS:
            with self:
                return unrolled(name, args)
        if name in ACTIVATIONS and first_only:
            result = self.activation(f, args[0])
            return args[0].copy_(result) if in_place else result
        if name in PRODUCTS and len(live) == 2:
            result = self.product(*live)
            return args[0].copy_(result) if in_place else result
        if name in MAXIMA and first_only and not any(map(torch.is_tensor, args[1:])):
            result = f(args[0])
            if isinstance(result, Tensor):
                return self.maximum(f, args[0])
            return type(result)((self.maximum(lambda x: f(x)[0], args[0]), result[1]))
        fixed = not kwargs.get("training", True)  # the functional forms always pass it by name
        layer = name in CONVOLUTIONS or (name == "batch_norm" and fixed)
        if (layer and first_only) or (name in DENSE and len(live) == 1):
            return self.weighted(name, func, args, kwargs)
        result = func(*args, **kwargs)
        linear = (
            name in MOVES
            or name in SUMS
            or name in PRODUCTS
            or (name in DIVISIONS and first_only and not kwargs.get("rounding_mode"))
            or (name in DROPOUTS and fixed)
        )
        for tensor in [] if linear else _live(result):
            self._refuse(tensor, repr(name))
        return result
