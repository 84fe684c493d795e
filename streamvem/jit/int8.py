"""8-bit dot products on lanes, with the instructions that the processor has for them.

Each of a `Real`'s 16 lanes is taken for its 32 bits: four bytes, or an integer sum. Arrays of these are float32 views.
Every processor gives the same sums, if the weights keep within `SHORT_SUM`.
"""

from collections.abc import Callable
from typing import Any

import llvmlite.binding
import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from streamvem.jit.lanes import LANES, REAL, primitive, shuffle

_CLASSES = {"x86-64-v3": "+avx2", "x86-64-v4": "+avx2,+avx512f"}  # LLVM's, as `portable` names them
_NAMED = numba.config.CPU_FEATURES
FEATURES = {
    *(llvmlite.binding.get_host_cpu_features().flatten() if _NAMED is None else _NAMED).split(","),
    *_CLASSES.get(numba.config.CPU_NAME, "").split(","),
}
# x86's instructions take one side unsigned, so there the activations are stored with this added.
OFFSET = 128 if {"+avx512vnni", "+avxvnni", "+avx2"} & FEATURES else 0
# AVX2 adds products 0, 1, 4 and 5 of each eight in 16 bits, and likewise the rest. So among such four weights, the
# positive ones may add up to no more than this, and the negative ones too.
SHORT_SUM = 128

_BYTE, _SHORT, _WORD = ir.IntType(8), ir.IntType(16), ir.IntType(32)
_FLOATS, _WORDS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(_WORD, LANES)


def _call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    signature = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}"), values)


def _bytes(builder: Any, words: Any) -> Any:
    return builder.bitcast(words, ir.VectorType(_BYTE, 4 * words.type.count))


def _twice(multiply: Callable[..., Any]) -> Callable[..., Any]:
    """From one that takes four bytes of weights and of x, one that takes eight."""
    return lambda builder, sums, *operands: multiply(builder, multiply(builder, sums, *operands[:2]), *operands[2:])


@_twice
def _vnni(builder: Any, sums: Any, weights: Any, x: Any) -> Any:
    return _call(builder, f"x86.avx512.vpdpbusd.{32 * sums.type.count}", sums.type, sums, x, weights)


def _avx2(builder: Any, sums: Any, *operands: Any) -> Any:
    shorts, (weights, x, next_weights, next_x) = ir.VectorType(_SHORT, 16), (_bytes(builder, each) for each in operands)
    pairs = (_call(builder, "x86.avx2.pmadd.ub.sw", shorts, *each) for each in ((x, weights), (next_x, next_weights)))
    return builder.add(sums, _call(builder, "x86.avx2.pmadd.wd", sums.type, builder.add(*pairs), shorts([1] * 16)))


@_twice
def _sdot(builder: Any, sums: Any, weights: Any, x: Any) -> Any:
    return _call(
        builder, "aarch64.neon.sdot.v4i32.v16i8", sums.type, sums, _bytes(builder, weights), _bytes(builder, x)
    )


def _added_in_pairs(builder: Any, vector: Any) -> Any:
    return builder.add(*(shuffle(builder, vector, vector, [*range(i, vector.type.count, 2)]) for i in (0, 1)))


def _pairs_of_products(builder: Any, weights: Any, x: Any) -> Any:
    shorts = (builder.sext(_bytes(builder, each), ir.VectorType(_SHORT, 16)) for each in (weights, x))
    return _added_in_pairs(builder, builder.mul(*shorts))


@_twice
def _neon(builder: Any, sums: Any, weights: Any, x: Any) -> Any:
    """`_widening` with its last step named, so that it is one instruction, sadalp."""
    pairs = _pairs_of_products(builder, weights, x)
    return builder.add(sums, _call(builder, "aarch64.neon.saddlp.v4i32.v8i16", sums.type, pairs))


@_twice
def _widening(builder: Any, sums: Any, weights: Any, x: Any) -> Any:
    """Plain IR, for any processor."""
    pairs = builder.sext(_pairs_of_products(builder, weights, x), ir.VectorType(_WORD, 8))
    return builder.add(sums, _added_in_pairs(builder, pairs))


def _has_sdot() -> bool:
    """Whether LLVM uses it for Numba's target. It goes by the processor's name, and omits it from FEATURES."""
    library = cpu_target.target_context.codegen().create_library("probe")
    module, words = library.create_ir_module("probe"), ir.VectorType(_WORD, 16)
    function = ir.Function(module, ir.FunctionType(_WORD, [ir.VectorType(_BYTE, 16)] * 2), "probe")
    builder = ir.IRBuilder(function.append_basic_block())
    products = builder.mul(*(builder.sext(each, words) for each in function.args))
    builder.ret(_call(builder, "vector.reduce.add.v16i32", _WORD, products))
    library.add_ir_module(module)
    return "sdot" in library.get_asm_str()


if llvmlite.binding.get_process_triple().startswith(("aarch64", "arm64")):
    _multiply, _WIDTH = _sdot if _has_sdot() else _neon, 4
else:
    _WAYS = {"+avx512vnni": (_vnni, 16), "+avxvnni": (_vnni, 8), "+avx2": (_avx2, 8)}
    _multiply, _WIDTH = next((way for feature, way in _WAYS.items() if feature in FEATURES), (_widening, 4))


def _dot(builder: Any, *vectors: Any) -> list[Any]:
    whole = [builder.bitcast(vector, _WORDS) for vector in vectors]
    spans = [[*range(at, at + _WIDTH)] for at in range(0, LANES, _WIDTH)]
    parts = [_multiply(builder, *(shuffle(builder, each, each, span) for each in whole)) for span in spans]
    while len(parts) > 1:
        pairs = zip(parts[::2], parts[1::2], strict=True)
        parts = [shuffle(builder, low, high, [*range(2 * low.type.count)]) for low, high in pairs]
    return [builder.bitcast(parts[0], _FLOATS)]


# `dot(sums, weights, x, next_weights, next_x)`: each sum gains its eight weights times the eight bytes of the two x.
dot = primitive(REAL, _dot)
to_real = primitive(REAL, lambda builder, sums: [builder.sitofp(builder.bitcast(sums, _WORDS), _FLOATS)])


def _store_bytes(_: Any, array: Any, index: Any, value: Any) -> Any:
    """`store_bytes(array, i, x)`: bytes i to i + 15 of a float32 array take x, rounded, which is within 127 of zero."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        data = builder.bitcast(context.make_array(array)(context, builder, values[0]).data, _BYTE.as_pointer())
        # Adding 1.5 times 2^23 leaves the rounded integer in the lowest bits.
        rounded = builder.bitcast(builder.fadd(values[2], _FLOATS([1.5 * 2**23 + OFFSET] * LANES)), _WORDS)
        narrow = builder.trunc(rounded, ir.VectorType(_BYTE, LANES))
        builder.store(narrow, builder.bitcast(builder.gep(data, [values[1]]), narrow.type.as_pointer()), align=1)

    return types.void(array, types.intp, REAL), generate


store_bytes: Callable[..., None] = intrinsic(_store_bytes)
