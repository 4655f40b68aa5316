"""PyTorch's fused recurrent layers, written out step by step so that rules can reach the gates.

`one_step` and `layers` take the arguments of torch's own functions, and return what those return
in evaluation mode.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import linear

from xai_utils.methods.propagation.operations import Result

State = Sequence[Tensor]  # (h,), or (h, c) in an LSTM
Cell = Callable[[Tensor, Tensor, State], State]


def lstm(from_x: Tensor, from_h: Tensor, state: State) -> State:
    admit, keep, candidate, emit = (from_x + from_h).chunk(4, -1)
    c = keep.sigmoid() * state[1] + admit.sigmoid() * candidate.tanh()
    return emit.sigmoid() * c.tanh(), c


def gru(from_x: Tensor, from_h: Tensor, state: State) -> State:
    x_reset, x_keep, x_candidate = from_x.chunk(3, -1)
    h_reset, h_keep, h_candidate = from_h.chunk(3, -1)
    reset = (x_reset + h_reset).sigmoid()
    keep = (x_keep + h_keep).sigmoid()
    candidate = (x_candidate + reset * h_candidate).tanh()
    return ((1 - keep) * candidate + keep * state[0],)


def rnn_tanh(from_x: Tensor, from_h: Tensor, state: State) -> State:
    return ((from_x + from_h).tanh(),)


def rnn_relu(from_x: Tensor, from_h: Tensor, state: State) -> State:
    return ((from_x + from_h).relu(),)


@dataclass(frozen=True)
class _Weights:
    """Those of one layer in one direction."""

    of_x: Tensor
    of_h: Tensor
    x_bias: Tensor | None
    h_bias: Tensor | None
    projection: Tensor | None  # only an LSTM may have one

    @classmethod
    def from_list(cls, weights: Sequence[Tensor], biased: bool) -> Self:
        biases = weights[2:4] if biased else (None, None)
        projection = weights[-1] if len(weights) % 2 else None
        return cls(weights[0], weights[1], biases[0], biases[1], projection)


def _tied_to_input(state: Tensor | State, x: Tensor) -> State:
    """The first state as a signal: a gate times a constant would look like a mere scale."""
    parts = [state] if isinstance(state, Tensor) else state
    return [part + 0 * x.sum() for part in parts]


def one_step(
    cell: Cell,
    x: Tensor,
    first: Tensor | State,
    x_weight: Tensor,
    h_weight: Tensor,
    x_bias: Tensor | None,
    h_bias: Tensor | None,
) -> Result:
    """nn.LSTMCell and its kin."""
    state = _tied_to_input(first, x)
    state = cell(linear(x, x_weight, x_bias), linear(state[0], h_weight, h_bias), state)
    return tuple(state) if len(state) > 1 else state[0]


def layers(cell: Cell, *args: object) -> Result:
    """nn.LSTM and its kin. Torch has two lists of arguments for them, one for packed sequences."""
    plain = isinstance(args[3], bool)
    run: Callable[..., Result] = _plain_layers if plain else _packed_layers
    return run(cell, *args)


def _plain_layers(
    cell: Cell,
    x: Tensor,
    first: Tensor | State,
    weights: Sequence[Tensor],
    biased: bool,
    depth: int,
    dropout: float,
    training: bool,
    both_ways: bool,
    batch_first: bool,
) -> tuple[Tensor, ...]:
    """Sequences of one length are packed sequences with every case at every step."""
    by_step = x.transpose(0, 1) if batch_first else x
    steps, cases = by_step.shape[:2]
    sizes = torch.full((steps,), cases)
    packed = by_step.flatten(0, 1)
    output, *last = _packed_layers(
        cell, packed, sizes, first, weights, biased, depth, dropout, training, both_ways
    )
    output = output.unflatten(0, (steps, cases))
    if batch_first:
        output = output.transpose(0, 1)
    return output, *last


def _packed_layers(
    cell: Cell,
    x: Tensor,
    sizes: Tensor,
    first: Tensor | State,
    weights: Sequence[Tensor],
    biased: bool,
    depth: int,
    dropout: float,
    training: bool,
    both_ways: bool,
) -> tuple[Tensor, ...]:
    """`x` holds the steps in order, with the first `sizes[t]` cases at step t."""
    first = _tied_to_input(first, x)
    directions = 2 if both_ways else 1
    weights_a_sweep = len(weights) // (depth * directions)
    last_states = []
    for layer in range(depth):
        outputs = []
        for direction in range(directions):
            sweep = layer * directions + direction
            start = sweep * weights_a_sweep
            own = _Weights.from_list(weights[start : start + weights_a_sweep], biased)
            state = [part[sweep] for part in first]
            output, last = _sweep(cell, x, sizes.tolist(), state, own, backwards=direction == 1)
            outputs.append(output)
            last_states.append(last)
        x = torch.cat(outputs, -1)
    return x, *(torch.stack(part) for part in zip(*last_states, strict=True))


def _sweep(
    cell: Cell, x: Tensor, sizes: list[int], state: State, weights: _Weights, backwards: bool
) -> tuple[Tensor, State]:
    """One layer in one direction: its output at every step, and its last state."""
    steps = linear(x, weights.of_x, weights.x_bias).split(sizes)
    outputs = []
    for from_x in reversed(steps) if backwards else steps:
        running = len(from_x)
        if running == sizes[0]:
            state = _advance(cell, from_x, state, weights)
            outputs.append(state[0])
        else:  # the shorter cases wait, and keep their state
            new = _advance(cell, from_x, [part[:running] for part in state], weights)
            state = [torch.cat([a, b[running:]]) for a, b in zip(new, state, strict=True)]
            outputs.append(new[0])
    if backwards:
        outputs.reverse()
    return torch.cat(outputs), state


def _advance(cell: Cell, from_x: Tensor, state: State, weights: _Weights) -> State:
    h, *rest = cell(from_x, linear(state[0], weights.of_h, weights.h_bias), state)
    if weights.projection is not None:
        h = linear(h, weights.projection)
    return h, *rest
