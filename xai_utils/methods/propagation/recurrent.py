"""PyTorch's fused recurrent layers, written out step by step so that rules can reach the gates."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn.functional import linear

State = Sequence[Tensor]  # (h,), or (h, c) in an LSTM
Cell = Callable[[Tensor, Tensor, State], State]


def _lstm(from_x: Tensor, from_h: Tensor, state: State) -> State:
    i, f, g, o = (from_x + from_h).chunk(4, -1)
    c = f.sigmoid() * state[1] + i.sigmoid() * g.tanh()
    return o.sigmoid() * c.tanh(), c


def _gru(from_x: Tensor, from_h: Tensor, state: State) -> State:
    (x_r, x_z, x_n), (h_r, h_z, h_n) = from_x.chunk(3, -1), from_h.chunk(3, -1)
    r, z = (x_r + h_r).sigmoid(), (x_z + h_z).sigmoid()
    return ((1 - z) * (x_n + r * h_n).tanh() + z * state[0],)


LAYERS: dict[str, Cell] = {
    "lstm": _lstm,
    "gru": _gru,
    "rnn_tanh": lambda from_x, from_h, state: ((from_x + from_h).tanh(),),
    "rnn_relu": lambda from_x, from_h, state: ((from_x + from_h).relu(),),
}
CELLS = {f"{name}_cell": cell for name, cell in LAYERS.items()}


def _signal(state: Tensor | State, x: Tensor) -> State:
    """The first state, tied to the input: a gate times a constant would look like a mere scale."""
    return [s + 0 * x.sum() for s in ([state] if isinstance(state, Tensor) else state)]


def unrolled(name: str, args: tuple) -> Tensor | tuple[Tensor, ...]:
    """What torch's function of this name returns for these arguments, in evaluation mode."""
    if name in CELLS:
        x, state, w_ih, w_hh, b_ih, b_hh = args
        state = _signal(state, x)
        state = CELLS[name](linear(x, w_ih, b_ih), linear(state[0], w_hh, b_hh), state)
        return tuple(state) if len(state) > 1 else state[0]
    if packed := not isinstance(args[3], bool):
        x, sizes, first, weights, biased, depth, _, _, both_ways = args
        sizes = sizes.tolist()
    else:
        x, first, weights, biased, depth, _, _, both_ways, batch_first = args
        x = x.transpose(0, 1) if batch_first else x
        x, sizes = x.flatten(0, 1), [x.shape[1]] * len(x)
    first, ways = _signal(first, x), 1 + both_ways
    each, last = len(weights) // (depth * ways), []
    for layer in range(depth):
        outputs = []
        for k in range(layer * ways, (layer + 1) * ways):
            own, state = weights[k * each : (k + 1) * each], [s[k] for s in first]
            output, state = _sweep(LAYERS[name], x, sizes, state, own, biased, k % ways == 1)
            outputs.append(output)
            last.append(state)
        x = torch.cat(outputs, -1)
    if not packed:
        x = x.unflatten(0, (len(sizes), -1))
        x = x.transpose(0, 1) if batch_first else x
    return x, *(torch.stack(part) for part in zip(*last, strict=True))


def _sweep(
    cell: Cell, x: Tensor, sizes: list[int], state: State, weights: State, biased: bool, back: bool
) -> tuple[Tensor, list[Tensor]]:
    """One layer in one direction. `x` holds the steps in order, `sizes[t]` cases at step t."""
    b_ih, b_hh = weights[2:4] if biased else (None, None)
    steps, outputs = linear(x, weights[0], b_ih).split(sizes), []
    for from_x in reversed(steps) if back else steps:
        n = len(from_x)
        active = state if n == sizes[0] else [s[:n] for s in state]
        h, *rest = cell(from_x, linear(active[0], weights[1], b_hh), active)
        outputs.append(linear(h, weights[-1]) if len(weights) % 2 else h)  # an LSTM's projection
        new = [outputs[-1], *rest]
        state = (
            new
            if n == sizes[0]
            else [torch.cat([a, s[n:]]) for a, s in zip(new, state, strict=True)]
        )
    return torch.cat(outputs[::-1] if back else outputs), list(state)
