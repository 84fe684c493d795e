"""The layers of the learned prior's network, one frame at a time. Activations are (positions, channels).

Products are in 8 bits: weights have a scale for each output, and activations one for each layer and frame.
"""

import math

import numpy as np

from streamvem.jit.compiled import inlined, kernel, never_inline
from streamvem.jit.int8 import FEATURES, OFFSET, SHORT_SUM, dot, store_bytes, to_real
from streamvem.jit.lanes import (
    LANES,
    Array,
    Floats,
    aligned_zeros,
    largest,
    load,
    maximum,
    sigmoid,
    splat,
    store,
    total,
)

# A tile twice as wide hides the latency of AVX-512, but would not fit in AVX2's registers.
_WIDE = "+avx512vnni" in FEATURES
ADD, REPLACE = np.True_, np.False_  # as literals, each would have its own copy of `product` compiled


# (3 + inputs / 4, outputs): integers that cancel the activations' offset, the scales, the biases, and then the weights
# of four bytes each. One array, since kernels get each of a tuple's arrays as seven arguments.
type Linear = Floats
_START, _SCALE, _BIAS, _WEIGHTS = range(4)


def frozen(values: Array) -> Floats:
    """An aligned copy that every stream can share."""
    array = aligned_zeros(values.shape, values.dtype)
    array[...], array.flags.writeable = values, False
    return array.view(np.float32)


def with_bias(layer: Linear, change: Array) -> Linear:
    """A copy with `change` added to its biases."""
    copied = layer.copy()
    copied[_BIAS] += change
    return frozen(copied)


def quantised(weight: Array, bias: Array) -> Linear:
    """For weight (inputs, outputs), with inputs a multiple of 8."""
    eights = np.stack([weight, -weight], dtype=np.float32).clip(0).reshape(-1, 2, 2, 2, len(bias))
    scale = eights.sum(axis=(1, 3)).max(axis=(0, 1)) / (SHORT_SUM - 2) + np.float32(1e-20)  # rounding may add 2
    integers = np.rint(weight / scale).astype(np.int8)
    fours = np.ascontiguousarray(integers.reshape(-1, 4, len(bias)).swapaxes(1, 2)).view(np.int32)[..., 0]
    start = integers.sum(axis=0, dtype=np.int32) * -OFFSET
    return frozen(np.vstack([start, scale.view(np.int32), bias.astype(np.float32).view(np.int32), fours]))


@kernel
def _quantise(x: Floats, out: Floats) -> float:
    """Fill the bytes of `out` with x over the step that is returned."""
    high, low = splat(1e-6), splat(1e-6)
    for i in range(0, len(x), LANES):
        high, low = maximum(load(x, i), high), maximum(0 - load(x, i), low)
    step = largest(maximum(high, low)) / np.float32(127)
    for i in range(0, len(x), LANES):
        store_bytes(out, i, load(x, i) * (np.float32(1) / step))
    return float(step)


@inlined
def _tile(
    x: Floats, stride: int, step: float, layer: Linear, column: int, out: Floats, add: np.bool_, wide: bool
) -> None:
    """4 rows by 16 or 32 columns of the product, summed in registers."""
    weight, outputs, at = layer[_WEIGHTS:], layer.shape[1], column
    far = column + LANES if wide else column
    a0 = a1 = a2 = a3 = load(layer[_START], column)
    b0 = b1 = b2 = b3 = load(layer[_START], far)
    x1, x2, x3 = x[stride:], x[2 * stride :], x[3 * stride :]
    for i in range(0, len(weight), 2):
        j = np.uint64(i + 1)
        v, next_v = load(weight, i * outputs + column), load(weight, (i + 1) * outputs + column)
        w, next_w = load(weight, i * outputs + far), load(weight, (i + 1) * outputs + far)
        a0, b0 = dot(a0, v, x[i], next_v, x[j]), dot(b0, w, x[i], next_w, x[j])
        a1, b1 = dot(a1, v, x1[i], next_v, x1[j]), dot(b1, w, x1[i], next_w, x1[j])
        a2, b2 = dot(a2, v, x2[i], next_v, x2[j]), dot(b2, w, x2[i], next_w, x2[j])
        a3, b3 = dot(a3, v, x3[i], next_v, x3[j]), dot(b3, w, x3[i], next_w, x3[j])
    near_scale, far_scale = load(layer[_SCALE], column) * step, load(layer[_SCALE], far) * step
    near_bias, far_bias = load(layer[_BIAS], column), load(layer[_BIAS], far)
    for a, b in ((a0, b0), (a1, b1), (a2, b2), (a3, b3)):
        store(out, at, to_real(a) * near_scale + (near_bias + load(out, at) if add else near_bias))
        if wide:
            store(out, at + LANES, to_real(b) * far_scale + (far_bias + load(out, at + LANES) if add else far_bias))
        at += outputs


@kernel
def product(x: Floats, stride: int, layer: Linear, out: Floats, add: np.bool_, scratch: Floats) -> None:
    """out[r] = x[r stride : r stride + inputs] W + b, added to out[r] if `add`. x and out are flat.

    The rows are a multiple of 4, and the outputs of 32. A stride shorter than the inputs makes it a convolution.
    """
    never_inline()
    outputs, step = layer.shape[1], _quantise(x, scratch)
    for row in range(0, len(out) // outputs, 4):
        rows, results = scratch[row * stride // 4 :], out[row * outputs :]
        for column in range(0, outputs, 2 * LANES if _WIDE else LANES):
            _tile(rows, stride // 4, step, layer, column, results, add, _WIDE)


@kernel
def vector_product(x: Floats, layer: Linear, out: Floats, scratch: Floats) -> None:
    """out = x W + b, for x (inputs,) with inputs a multiple of 16. It reads the weights once, in order."""
    never_inline()
    weight, outputs, step = layer[_WEIGHTS:], len(out), _quantise(x, scratch)
    copy(layer[_START], out)
    for i in range(0, len(weight), 4):
        x0, x1, x2, x3 = splat(scratch[i]), splat(scratch[i + 1]), splat(scratch[i + 2]), splat(scratch[i + 3])
        for column in range(0, outputs, LANES):
            at = i * outputs + column
            half = dot(load(out, column), load(weight, at), x0, load(weight, at + outputs), x1)
            store(out, column, dot(half, load(weight, at + 2 * outputs), x2, load(weight, at + 3 * outputs), x3))
    for column in range(0, outputs, LANES):
        store(out, column, to_real(load(out, column)) * load(layer[_SCALE], column) * step + load(layer[_BIAS], column))


@inlined
def copy(source: Floats, out: Floats) -> None:
    for i in range(0, out.size, LANES):
        store(out, i, load(source, i))


@inlined
def rectify(x: Floats) -> None:
    for i in range(0, len(x), LANES):
        store(x, i, maximum(load(x, i), 0))


@inlined
def normalise(x: Floats) -> None:
    """Scale x to a root mean square of 0.5, which keeps the GRU that follows out of saturation."""
    power = splat(0)
    for i in range(0, len(x), LANES):
        power += load(x, i) * load(x, i)
    scale = 0.5 / math.sqrt(total(power) / len(x) + 1e-3)
    for i in range(0, len(x), LANES):
        store(x, i, load(x, i) * scale)


@inlined
def remember(gates: Floats, memory: Floats, x: Floats, channels: int) -> None:
    """A minimal gated unit: h += sigmoid(z) (c - h), x += h. Each row of gates is z then c; all are flat."""
    for row in range(0, len(x), channels):
        for i in range(0, channels, LANES):
            rate, candidate = sigmoid(load(gates, 2 * row + i)), load(gates, 2 * row + channels + i)
            h = load(memory, row + i)
            h += rate * (candidate - h)
            store(memory, row + i, h)
            store(x, row + i, load(x, row + i) + h)


@inlined
def gru_step(from_input: Floats, from_memory: Floats, memory: Floats) -> None:
    """A GRU as PyTorch defines it. The two products are (3 units,): reset, update, candidate."""
    units = len(memory)
    for i in range(0, units, LANES):
        reset = sigmoid(load(from_input, i) + load(from_memory, i))
        keep = sigmoid(load(from_input, units + i) + load(from_memory, units + i))
        candidate = 2 * sigmoid(2 * (load(from_input, 2 * units + i) + reset * load(from_memory, 2 * units + i))) - 1
        store(memory, i, candidate + keep * (load(memory, i) - candidate))
