"""Networks written as other people write them."""

import torch
from torch import nn
from torch.nn import functional as F


class Net(nn.Module):
    """`Net(lambda m, x: m.layer(x), layer=nn.Linear(...))`."""

    def __init__(self, run, **layers):
        super().__init__()
        self.run = run
        for name, layer in layers.items():
            setattr(self, name, layer)

    def forward(self, x):
        return self.run(self, x)


def norm(layer):
    """Batch norm with statistics and gains, some negative, as training might leave them."""
    with torch.no_grad():
        for tensor in (layer.weight, layer.bias, layer.running_mean):
            tensor.normal_()
        layer.running_var.uniform_(0.5, 2)
    return layer


def table():
    return nn.Sequential(nn.Linear(6, 16), nn.ReLU(), nn.Linear(16, 8), nn.Tanh(), nn.Linear(8, 3))


def series():
    return nn.Sequential(
        *(nn.Conv1d(2, 6, 3), norm(nn.BatchNorm1d(6)), nn.ReLU(), nn.MaxPool1d(2)),
        *(nn.Conv1d(6, 6, 3), nn.ReLU(), nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(6, 3)),
    ).eval()


def image():
    return nn.Sequential(
        *(nn.Conv2d(3, 5, 3, padding=1), norm(nn.BatchNorm2d(5)), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(5, 4, 3), nn.ReLU(), nn.AvgPool2d(2), nn.Flatten(), nn.Linear(4, 3)),
    ).eval()


PLAIN = {"table": (table, (6,)), "series": (series, (2, 12)), "image": (image, (3, 8, 8))}


def residual():
    """In the style of torchvision: one in-place ReLU, `+=`, overlapping max pooling."""

    def run(m, x):
        x = F.max_pool1d(m.relu(m.bn(m.stem(x))), 3, 2, 1)
        out = m.conv(m.relu(m.conv(x)))
        out += x
        return m.fc(F.dropout(m.relu(out).mean(-1), 0.5, m.training))

    stem, conv = nn.Conv1d(2, 4, 3, padding="same"), nn.Conv1d(4, 4, 3, padding=1)
    bn, relu = norm(nn.BatchNorm1d(4)), nn.ReLU(inplace=True)
    return Net(run, stem=stem, conv=conv, bn=bn, relu=relu, fc=nn.Linear(4, 3))


def gated():
    """Functional activations, squeeze-and-excitation, a concatenation and a maximum over time."""

    def run(m, x):
        x = F.gelu(m.conv(x))
        x = x * torch.sigmoid(m.se(x.mean(2))).unsqueeze(-1).expand_as(x)
        return m.fc(torch.cat([F.silu(x).max(dim=2).values, x.tanh().amax(2)], 1))

    conv = nn.Conv1d(2, 4, 3, padding=1, padding_mode="circular")
    return Net(run, conv=conv, se=nn.Linear(4, 4), fc=nn.Linear(8, 3))


def recurrent(kind, packed=False, **options):
    layer = kind(2, 5, **options)
    width = (options.get("proj_size") or 5) * (2 if layer.bidirectional else 1)

    def run(m, x):
        x = x.transpose(1, 2) if layer.batch_first else x.permute(2, 0, 1)
        if packed:
            lengths = 12 - torch.arange(x.shape[1]) % 5
            x = nn.utils.rnn.pack_padded_sequence(x, lengths, enforce_sorted=False)
        out, state = m.layer(x)
        out = nn.utils.rnn.pad_packed_sequence(out)[0] if packed else out
        h = state[0] if kind is nn.LSTM else state
        return m.fc(torch.cat([out.mean(int(layer.batch_first)), h[-1]], 1))

    fc = nn.Linear(width + (options.get("proj_size") or 5), 3, bias=options.get("bias", True))
    return Net(run, layer=layer, fc=fc)


def cells():
    def run(m, x):
        state, h = None, None
        for step in x.unbind(2):
            state = m.lstm(step, state)
            h = m.gru(state[0], h)
        return m.fc(h)

    return Net(run, lstm=nn.LSTMCell(2, 4), gru=nn.GRUCell(4, 4), fc=nn.Linear(4, 3))


FOREIGN = {
    "residual": residual,
    "gated": gated,
    "lstm": lambda: recurrent(nn.LSTM, batch_first=True),
    "deep lstm": lambda: recurrent(nn.LSTM, num_layers=2, bidirectional=True, dropout=0.5),
    "projected lstm": lambda: recurrent(nn.LSTM, proj_size=3, bias=False),
    "packed lstm": lambda: recurrent(nn.LSTM, packed=True, bidirectional=True),
    "deep gru": lambda: recurrent(nn.GRU, num_layers=3, bidirectional=True, batch_first=True),
    "rnn": lambda: recurrent(nn.RNN, nonlinearity="relu"),
    "cells": cells,
}
