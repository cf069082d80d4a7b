"""Explicit vectors for Numba, which does not vectorise the kernels' loops well by itself.

These are LLVM's portable vectors, so the same code compiles for AVX-512, AVX2, SSE and NEON. A *narrow* vector is
one register. A *double* one is two and a *wide* one four, which gives the processor independent chains of arithmetic
to overlap.

Vectors hold float32 unless they say otherwise, and support `+`, `-` and `*`; a scalar on the right is spread over the
lanes. Loads and stores take a flat array and an offset, and check no bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils, codegen
from numba.extending import intrinsic, models, overload, register_model

from osls_dask.backends.jit import inlined


def _register_lanes() -> int:
    # Numba keys its cached code by these same CPU features, so cached code always has the right lane count.
    features = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
    flags = features.split(",")
    if "+avx512f" in flags:
        return 16
    return 8 if "+avx" in flags else 4


NARROW = _register_lanes()
DOUBLE = 2 * NARROW
WIDE = 4 * NARROW
PAIRED = 2 * NARROW  # the int16 values in one register


class Vector(types.Type):
    """Numba's type for some lanes of numbers."""

    def __init__(self, lanes: int, dtype: Any = types.float32) -> None:
        self.lanes = lanes
        self.element = dtype
        self.llvm = ir.VectorType(ir.FloatType() if dtype == types.float32 else ir.IntType(dtype.bitwidth), lanes)
        super().__init__(f"{dtype}x{lanes}")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector.llvm)


def _operands(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    """The arguments as vectors of the result's type."""
    vector = signature.return_type
    first_lane = ir.Constant(ir.VectorType(ir.IntType(32), vector.lanes), None)

    def broadcast(value: Any, kind: Any) -> Any:
        scalar = context.cast(builder, value, kind, types.float32)
        one = builder.insert_element(ir.Constant(vector.llvm, None), scalar, ir.IntType(32)(0))
        return builder.shuffle_vector(one, one, first_lane)

    pairs = zip(values, signature.args, strict=True)
    return [value if isinstance(kind, Vector) else broadcast(value, kind) for value, kind in pairs]


def _llvm_function(name: str) -> Callable[..., Any]:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = signature.return_type
        kind = ir.FunctionType(vector.llvm, [vector.llvm] * len(values))
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{vector.lanes}f32")
        return builder.call(function, _operands(context, builder, signature, values))

    return emit


def _address(context: Any, builder: Any, signature: Any, values: Any, vector: Vector) -> Any:
    array = context.make_array(signature.args[0])(context, builder, values[0])
    return builder.bitcast(builder.gep(array.data, [values[1]]), vector.llvm.as_pointer())


def _is_flat(array: Any, vector: Vector) -> bool:
    return isinstance(array, types.Array) and (array.dtype, array.ndim, array.layout) == (vector.element, 1, "C")


def _loader(vector: Vector) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values, vector), align=2, typ=vector.llvm)

    @intrinsic
    def load(_: Any, array: Any, offset: Any) -> Any:
        return (vector(array, types.intp), emit) if _is_flat(array, vector) else None

    return load


load_narrow = _loader(Vector(NARROW))
load_double = _loader(Vector(DOUBLE))
load_wide = _loader(Vector(WIDE))
load_pairs = _loader(Vector(PAIRED, types.int16))


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Write a vector's lanes to array[offset:]."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values, vector), align=4)

    return (types.void(array, types.intp, vector), emit) if _is_flat(array, vector) else None


def _zeros(vector: Vector) -> Any:
    @intrinsic
    def zero(_: Any) -> Any:
        return vector(), lambda *_: ir.Constant(vector.llvm, None)

    return zero


zero_double = _zeros(Vector(DOUBLE))
zero_wide = _zeros(Vector(WIDE))
zero_pair_sums = _zeros(Vector(NARROW, types.int32))


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, fused where the processor can."""
    return a(a, b, c), _llvm_function("fmuladd")


@intrinsic
def nearest_integer(_: Any, a: Any) -> Any:
    """Round each lane."""
    return a(a), _llvm_function("rint")


@intrinsic
def maximum(_: Any, a: Any, b: Any) -> Any:
    """Take the larger of each pair of lanes."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        left, right = _operands(context, builder, signature, values)
        return builder.select(builder.fcmp_ordered(">", left, right), left, right)

    return a(a, b), emit


@inlined
def aligned(size: int) -> np.ndarray:
    """Zeros that start on a cache line."""
    raw = np.empty(size + 16, np.float32)
    raw[:] = 0  # np.zeros takes longer to compile
    skip = np.intp(raw.ctypes.data) // 4 % 16
    return raw[16 - skip : 16 - skip + size]


@intrinsic
def lane_sum(_: Any, a: Any) -> Any:
    """The float32 sum of a vector's lanes, in any order."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(ir.FloatType(), [ir.FloatType(), a.llvm])
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.fadd.v{a.lanes}f32")
        return builder.call(function, [ir.FloatType()(-0.0), values[0]], fastmath=("reassoc",))

    return types.float32(a), emit


@intrinsic
def add_pair_products(_: Any, a: Any, b: Any, sums: Any) -> Any:
    """sums[i] + a[2i] b[2i] + a[2i + 1] b[2i + 1], for int16 a and b. It is one instruction on some CPUs."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        products = builder.mul(*(builder.sext(value, Vector(PAIRED, types.int32).llvm) for value in values[:2]))
        places = (ir.Constant(sums.llvm, list(range(first, PAIRED, 2))) for first in (0, 1))
        return builder.add(values[2], builder.add(*(builder.shuffle_vector(products, products, at) for at in places)))

    return sums(a, b, sums), emit


@intrinsic
def pair_sum(_: Any, a: Any) -> Any:
    """The sum of a vector's int32 lanes."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(ir.IntType(32), [a.llvm])
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.add.v{a.lanes}i32")
        return builder.call(function, values)

    return types.int32(a), emit


def _define(operation: Callable[[Any, Any], Any], instruction: str) -> None:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return getattr(builder, instruction)(*_operands(context, builder, signature, values))

    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        return a(a, b), emit

    def implementation(a: Any, b: Any) -> Any:
        return apply(a, b)

    @overload(operation, jit_options={"forceinline": True})
    def select(a: Any, b: Any) -> Any:
        return implementation if isinstance(a, Vector) else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
