"""Writes an ONNX graph, one operator at a time, with float32 or int8 weights.

It uses only standard operators, so that any runtime can load the result. The converter jax2onnx
needs an older Orbax than ours, and would trace the packed layout that only training uses.
"""

import functools
import math
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from flax import nnx
from jaxtyping import Float, Int
from onnx import TensorProto, helper, numpy_helper

Value = str
"""The name of a tensor in a graph."""

_OPSET = helper.make_opsetid("", 17)  # The first that has LayerNormalization.
_MOST_BYTES = 2_000_000_000  # A protobuf holds less than 2 GiB.
# Without VNNI, an x86 processor adds two products in 16 bits, which larger weights would overflow.
_WEIGHT_LEVELS = 64
_LEVELS = 127


class Graph:
    """With `int8`, `linear` and `embed` store their weights in 8 bits."""

    def __init__(self, int8: bool = False) -> None:
        self.int8, self._bytes = int8, 0
        self._model = helper.make_model_gen_version(
            helper.make_graph([], "textgraft", [], []),
            opset_imports=[_OPSET],
            producer_name="textgraft",
        )
        self._graph = self._model.graph
        self._quantised = functools.cache(self._quantise)  # Queries, keys and values share it.

    def input(self, name: str) -> Value:
        """An int64 for each token of a batch."""
        shape = ["batch_size", "sequence_length"]
        self._graph.input.append(helper.make_tensor_value_info(name, TensorProto.INT64, shape))
        return name

    def output(self, name: str, x: Value, shape: list[str | int]) -> None:
        self._graph.node.append(helper.make_node("Identity", [x], [name]))
        self._graph.output.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> Value:
        """Adds a node. Any input that is not a `Value` becomes a constant."""
        name = f"{operator}_{len(self._graph.node)}"
        values = [x if isinstance(x, Value) else self._constant(x) for x in inputs]
        self._graph.node.append(helper.make_node(operator, values, [name], **attributes))
        return name

    def save(self, path: Path) -> None:
        """The weights of a very large model go beside it, under the name that Optimum uses."""
        large = self._bytes > _MOST_BYTES
        onnx.save_model(
            self._model, path, save_as_external_data=large, location=f"{path.name}_data"
        )

    def to_float(self, x: Value) -> Value:
        return self("Cast", x, to=TensorProto.FLOAT)

    def part(self, x: Value, axis: int, start: int, stop: int, step: int = 1) -> Value:
        return self("Slice", x, [start], [stop], [axis], [step])

    def embed(self, table: Float[np.ndarray, "vocabulary hidden"], ids: Value) -> Value:
        if not self.int8:
            return self("Gather", table, ids)
        levels, scales = _rounded(table, 1, _LEVELS)
        return self("Mul", self.to_float(self("Gather", levels, ids)), self("Gather", scales, ids))

    def linear(self, x: Value, kernel: np.ndarray, bias: np.ndarray | None = None) -> Value:
        if not self.int8:
            return self.float_linear(x, kernel, bias)
        (levels, scales), (own, peaks) = _rounded(kernel, 0, _WEIGHT_LEVELS), self._quantised(x)
        product = self.to_float(self("MatMulInteger", own, levels, np.uint8(128)))
        y = self("Mul", self("Mul", product, scales[0] / _LEVELS), peaks)
        return y if bias is None else self("Add", y, bias)

    def float_linear(self, x: Value, kernel: np.ndarray, bias: np.ndarray | None = None) -> Value:
        """For a head, which is small, and whose rounding would go straight into the logits."""
        y = self("MatMul", x, kernel)
        return y if bias is None else self("Add", y, bias)

    def norm(self, x: Value, layer: nnx.LayerNorm) -> Value:
        scale = array(layer.scale)
        bias = np.zeros_like(scale) if layer.bias is None else array(layer.bias)
        return self("LayerNormalization", x, scale, bias, axis=-1, epsilon=layer.epsilon)

    def gelu(self, x: Value) -> Value:
        """Written in the order that ONNX Runtime recognises and fuses."""
        gate = self("Add", self("Erf", self("Div", x, math.sqrt(2))), 1.0)
        return self("Mul", self("Mul", x, gate), 0.5)

    def unit_length(self, x: Value) -> Value:
        return self("Div", x, self("Max", self("ReduceL2", x, axes=[-1]), 1e-12))

    def _quantise(self, x: Value) -> tuple[Value, Value]:
        """Each token's activations in 8 bits, and the largest of them, which is their scale.

        ONNX Runtime's `quantize_dynamic` has one scale for a whole batch. That changes more
        predictions, and makes a row's probabilities depend on the rows beside it.
        """
        peaks = self("Max", self("ReduceMax", self("Abs", x), axes=[-1]), 1e-12)
        return self("QuantizeLinear", self("Div", x, peaks), 1 / _LEVELS, np.uint8(128)), peaks

    def _constant(self, value: Any) -> Value:
        data = np.asarray(value)
        data = data.astype(np.float32, copy=False) if data.dtype.kind == "f" else data
        name = f"constant_{len(self._graph.initializer)}"
        self._graph.initializer.append(numpy_helper.from_array(data, name))
        self._bytes += data.nbytes
        return name


def array(parameter: Any) -> np.ndarray:
    return np.asarray(parameter.get_value())


def weights(layer: Any) -> tuple[np.ndarray, np.ndarray | None]:
    """A linear layer's kernel, and its bias if it has one."""
    return array(layer.kernel), None if layer.bias is None else array(layer.bias)


def _rounded(
    matrix: Float[np.ndarray, "row column"], axis: int, levels: int
) -> tuple[Int[np.ndarray, "row column"], np.ndarray]:
    """Whole numbers up to ±`levels`, and the scales that restore them, each shared along `axis`."""
    scales = np.maximum(np.abs(matrix).max(axis, keepdims=True), 1e-12) / levels
    return np.rint(matrix / scales).astype(np.int8), scales
