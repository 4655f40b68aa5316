"""h: the rest of a network, from one layer's output to its own."""

from contextlib import suppress

from torch import Tensor, fx, nn


def candidate_heads(model: nn.Module, layer: str, case: Tensor) -> list[nn.Module]:
    """The quick head, if the model can be traced, and then the one that needs no tracing."""
    heads: list[nn.Module] = []
    with suppress(Exception):  # tracing runs the model's own code, on stand-ins
        heads.append(_traced(model, layer))
    heads.append(Overridden(model, layer, case))
    return heads


def _traced(model: nn.Module, layer: str) -> nn.Module:
    """Only the operations after the layer."""

    class Tracer(fx.Tracer):
        def is_leaf_module(self, module: nn.Module, name: str) -> bool:
            return not layer.startswith(f"{name}.")

    graph = Tracer().trace(model)
    (cut,) = graph.find_nodes(op="call_module", target=layer)
    inputs = graph.find_nodes(op="placeholder")
    with graph.inserting_before(inputs[0]):
        cut.replace_all_uses_with(graph.placeholder("features_"))
    head = fx.GraphModule(model, graph)
    graph.eliminate_dead_code(lambda node: node.op in ("placeholder", "output"))
    for node in inputs:
        graph.erase_node(node)  # which fails if the head reads the input too
    head.recompile()
    return head


class Overridden(nn.Module):
    """The whole model, run on one case, with the layer's output replaced."""

    def __init__(self, model: nn.Module, layer: str, case: Tensor) -> None:
        super().__init__()
        self.model = model
        self.layer = layer
        self.case = case

    def forward(self, features: Tensor) -> Tensor:
        def replace(module: nn.Module, inputs: tuple, output: Tensor) -> Tensor:
            return features

        with self.model.get_submodule(self.layer).register_forward_hook(replace):
            return self.model(self.case.repeat_interleave(len(features), 0))
