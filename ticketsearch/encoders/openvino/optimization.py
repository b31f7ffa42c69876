"""Architecture-independent optimization passes for a transformer's OpenVINO graph."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ticketsearch.encoders.openvino.network import NetworkInputs
from ticketsearch.encoders.openvino.runtime import FLOAT32_CONFIG, get_core, ov

type FloatArray = NDArray[np.float32]

op = ov.opset13

# Margin for activations outside the calibrated range.
HEADROOM = 1.2
# A layer stays in floating point if quantizing its input would cause a larger relative output error.
MAX_RELATIVE_NOISE = 0.03


def extract_token_embeddings(graph: ov.Model) -> NDArray[np.float16]:
    """Replace the token embedding lookup with a new last input, and return the embedding matrix.

    The matrix is most of a multilingual model. When it is memory-mapped, only the rows in use are read.
    """
    tables = [(node, _get_constant(node.input_value(0))) for node in _find_nodes(graph, "Gather")]
    ids = graph.get_parameters()[0].get_instance_id()
    for node, table in tables:
        source = node.input_value(1).get_node()
        while source.get_type_name() in ("Convert", "Reshape"):
            source = source.input_value(0).get_node()
        if table is not None and table.ndim == 2 and source.get_instance_id() == ids:
            rows = op.parameter([-1, -1, table.shape[1]], np.float32)
            node.output(0).replace(rows.output(0))
            graph.add_parameters([rows])
            return np.asarray(table, np.float16)
    raise ValueError("the graph has no token embedding matrix")


def optimize_graph(graph: ov.Model, sample: NetworkInputs, first_token_only: bool) -> ov.Model:
    """Return an equivalent, faster graph. Set `first_token_only` if only the first token's output is used."""
    graph = graph.clone()
    _split_gates(graph, sample)
    if first_token_only:
        _keep_first_token(graph)
    _share_masks(graph)
    return graph


def quantize_graph(graph: ov.Model, samples: Sequence[NetworkInputs]) -> ov.Model:
    """Return a copy with int8 linear layers, calibrated on `samples`. Sensitive layers stay float."""
    graph = graph.clone()
    layers_by_input = defaultdict(list)
    for layer in _find_linear_layers(graph):
        layers_by_input[layer.input_value(0)].append(layer)
    for (source, layers), values in zip(
        layers_by_input.items(), _record_activations(graph, list(layers_by_input), samples), strict=True
    ):
        if len(values) > len(samples):  # A layer that processes one token per text is cheap.
            _quantize_layers(source, layers, values)
    return graph


def _quantize_layers(source: ov.Output, layers: list[ov.Node], values: FloatArray) -> None:
    weights = [_get_weights(layer) for layer in layers]
    stacked = np.concatenate(weights)
    # A few activation channels have outlier ranges. As in SmoothQuant, a per-channel step size moves
    # half of the difference into the weights.
    centre = (values.max(0) + values.min(0)) / 2
    half_range = (values.max(0) - centre).clip(1e-5)
    step = np.sqrt(half_range / np.sqrt((stacked**2).mean(0)).clip(1e-5))
    step *= (half_range / step).max() * HEADROOM / 127
    noise = np.linalg.norm(stacked * step) / np.sqrt(12)
    if noise > MAX_RELATIVE_NOISE * np.median(np.linalg.norm(values[::4] @ stacked.T, axis=1)):
        return

    scaled = op.add(op.multiply(source, (1 / step)[None, None]), (-centre / step)[None, None])
    low, high = np.float32(-128), np.float32(127)
    rounded = op.fake_quantize(scaled, low, high, low, high, 256)
    mean = (values.mean(0) - centre) / step
    for layer, weight in zip(layers, weights, strict=True):
        scaled_weight = weight * step
        scale = np.abs(scaled_weight).max(1, keepdims=True).clip(1e-12) / 127
        integer_weight = np.round(scaled_weight / scale)
        # The bias restores the centre and corrects the mean error from rounding the weights.
        bias = weight @ centre + (scaled_weight - integer_weight * scale) @ mean
        dequantized_weight = op.multiply(
            op.convert(op.constant(integer_weight.astype(np.int8)), "f32"), scale
        )
        layer.output(0).replace(
            op.add(op.matmul(rounded, dequantized_weight, False, True), bias[None, None]).output(0)
        )


def _split_gates(graph: ov.Model, sample: NetworkInputs) -> None:
    """Split a sliced linear layer into separate layers, which OpenVINO can fuse with their activations."""
    slices = []
    for layer in _find_linear_layers(graph):
        consumers = [port.get_node() for port in layer.output(0).get_target_inputs()]
        if {consumer.get_type_name() for consumer in consumers} <= {"Slice", "ShapeOf"}:
            slices += [(layer, consumer) for consumer in consumers if consumer.get_type_name() == "Slice"]
    if not slices:
        return
    bounds = [op.concat(consumer.input_values()[1:], 0).output(0) for _, consumer in slices]
    for (layer, consumer), bound_values in zip(
        slices, _record_activations(graph, bounds, [sample]), strict=True
    ):
        match bound_values.tolist():
            case [start, stop, step, -1 | 2]:
                rows = np.ascontiguousarray(_get_weights(layer)[start:stop:step])
                consumer.output(0).replace(op.matmul(layer.input_value(0), rows, False, True).output(0))


def _keep_first_token(graph: ov.Model) -> None:
    """Compute only the first token after the last attention operation."""
    if not (attentions := _find_nodes(graph, "ScaledDotProductAttention")):
        return
    projection = attentions[-1]
    while projection.get_type_name() != "MatMul":
        consumers = [port.get_node() for port in projection.output(0).get_target_inputs()]
        if not (consumers := [consumer for consumer in consumers if consumer.get_type_name() != "ShapeOf"]):
            return
        projection = consumers[0]
    downstream_ids = {projection.get_instance_id()}
    for node in graph.get_ordered_ops():
        downstream_flags = [
            source.get_node().get_instance_id() in downstream_ids for source in node.input_values()
        ]
        if any(downstream_flags) or node.get_instance_id() in downstream_ids:
            downstream_ids.add(node.get_instance_id())
            for port, is_downstream in zip(node.inputs(), downstream_flags, strict=True):
                shape = port.get_partial_shape()
                if not is_downstream and len(shape) == 3 and shape[1].is_dynamic:
                    first = op.slice(port.get_source_output(), [0], [1], [1], [1])
                    port.replace_source_output(first.output(0))
    graph.validate_nodes_and_infer_types()


def _share_masks(graph: ov.Model) -> None:
    """Decompose attention, so that a boolean mask is made additive once, not per head and layer."""
    additive_masks = {}
    for node in _find_nodes(graph, "ScaledDotProductAttention"):
        match node.input_values(), node.get_attributes()["causal"]:
            case [query, key, value, mask, scale], False if mask.get_element_type() == ov.Type.boolean:
                if mask not in additive_masks:
                    additive_masks[mask] = op.select(mask, np.float32(0), np.float32(-1e9))
                scores = op.add(op.multiply(op.matmul(query, key, False, True), scale), additive_masks[mask])
                node.output(0).replace(op.matmul(op.softmax(scores, -1), value, False, False).output(0))


def _record_activations(
    graph: ov.Model, outputs: list[ov.Output], samples: Sequence[NetworkInputs]
) -> Iterator[NDArray[Any]]:
    """Yield the activations at each of `outputs`, with one row per token of `samples`."""
    probe = ov.Model(outputs, graph.get_parameters())
    run = get_core().compile_model(probe, "CPU", FLOAT32_CONFIG)
    activations = zip(*(run(sample).to_tuple() for sample in samples), strict=True)
    return (
        np.concatenate(values, axis=-2)[0] if values[0].ndim == 3 else values[0] for values in activations
    )


def _find_nodes(graph: ov.Model, type_name: str) -> list[ov.Node]:
    return [node for node in graph.get_ordered_ops() if node.get_type_name() == type_name]


def _find_linear_layers(graph: ov.Model) -> list[ov.Node]:
    return [
        node
        for node in _find_nodes(graph, "MatMul")
        if node.get_attributes() == {"transpose_a": False, "transpose_b": True}
        and [len(port.get_partial_shape()) for port in node.inputs()] == [3, 2]
        and _get_constant(node.input_value(1)) is not None
    ]


def _get_weights(layer: ov.Node) -> FloatArray:
    return np.asarray(_get_constant(layer.input_value(1)), np.float32)


def _get_constant(output: ov.Output) -> Any:
    node = output.get_node()
    if node.get_type_name() == "Convert":
        return _get_constant(node.input_value(0))
    return node.data if node.get_type_name() == "Constant" else None
