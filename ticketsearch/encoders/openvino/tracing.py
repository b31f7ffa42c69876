"""Exports a PyTorch pipeline as an OpenVINO graph with dynamic batch size and sequence length."""

from typing import Any

import torch

from ticketsearch.encoders.openvino.runtime import ov

INPUT_NAMES = ("input_ids", "token_type_ids")


def trace_model(model: Any, features: dict[str, Any], output_name: str, **options: str) -> ov.Model:
    """Trace `model` on `features`, a batch of two equal-length texts. The graph takes no attention mask."""
    names = [name for name in INPUT_NAMES if name in features]
    constant_features = {
        name: value for name, value in features.items() if not isinstance(value, torch.Tensor)
    }

    class Pipeline(torch.nn.Module):  # type: ignore[misc]  # mypy skips torch
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def forward(self, tokens: list[torch.Tensor]) -> Any:
            return self.model(constant_features | dict(zip(names, tokens, strict=True)), **options)[
                output_name
            ]

    dynamic_axes = {0: torch.export.Dim.DYNAMIC, 1: torch.export.Dim.DYNAMIC}
    with torch.no_grad():
        example = [features[name] for name in names]
        program = torch.export.export(Pipeline(), (example,), dynamic_shapes=([dynamic_axes] * len(names),))
    graph = ov.convert_model(program)
    graph.reshape({port: ov.PartialShape([-1, -1]) for port in graph.inputs})
    return graph
