"""Explicit SIMD vectors for compiled loops that LLVM does not vectorize.

A vector has 4, 8 or 16 lanes, independently of the processor's register size. Float vectors support +, * and /.
Loads and stores address a C-contiguous array by flat offset, without bounds checks.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

NARROW_LANES = 4
MEDIUM_LANES = 8
WIDE_LANES = 16
_CACHE_LINE_BYTES = 64
_FASTMATH_FLAGS = ("contract", "reassoc")


def allocate_aligned_zeros(shape: tuple[int, int], dtype: np.dtype, order: Any) -> np.ndarray:
    """Return zeros that are aligned to a cache line, so that no vector access crosses two lines."""
    size = shape[0] * shape[1]
    buffer = np.zeros(size + _CACHE_LINE_BYTES, dtype)
    start = -buffer.ctypes.data % _CACHE_LINE_BYTES // buffer.itemsize
    return buffer[start : start + size].reshape(shape, order=order)


class _VectorType(types.Type):
    def __init__(self, dtype: Any, n_lanes: int) -> None:
        self.dtype = dtype
        self.n_lanes = n_lanes
        super().__init__(f"Vector({dtype}, {n_lanes})")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector_type: _VectorType) -> None:
        element_type = manager.lookup(vector_type.dtype).get_value_type()
        super().__init__(manager, vector_type, ir.VectorType(element_type, vector_type.n_lanes))


def _emit_address(context: Any, builder: Any, array_type: Any, arguments: Any) -> Any:
    array, offset = arguments[:2]
    # numba's pointer may be typed. Reloading it from a stack slot makes it opaque, and LLVM removes the slot.
    slot = cgutils.alloca_once_value(builder, context.make_array(array_type)(context, builder, array).data)
    data = builder.load(slot, typ=ir.PointerType())
    return builder.gep(data, [offset], source_etype=context.get_data_type(array_type.dtype))


def _emit_shuffle(builder: Any, vector: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), lanes))


def _emit_broadcast(builder: Any, value: Any, n_lanes: int) -> Any:
    zeros = ir.Constant(ir.VectorType(value.type, n_lanes), None)
    return _emit_shuffle(builder, builder.insert_element(zeros, value, ir.IntType(32)(0)), [0] * n_lanes)


def _emit_less_than(builder: Any, vector_type: _VectorType, arguments: Any) -> Any:
    compare = builder.fcmp_ordered if isinstance(vector_type.dtype, types.Float) else builder.icmp_signed
    return compare("<", *arguments)


def _make_intrinsics(n_lanes: int) -> tuple[Any, Any]:
    @intrinsic
    def load_vector(_: Any, array: Any, offset: Any) -> Any:
        """Load consecutive elements."""

        def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            llvm_type = context.get_value_type(signature.return_type)
            return builder.load(_emit_address(context, builder, array, arguments), typ=llvm_type, align=1)

        return _VectorType(array.dtype, n_lanes)(array, types.intp), codegen

    @intrinsic
    def broadcast_scalar(_: Any, value: Any) -> Any:
        """Copy `value` to every lane."""

        def codegen(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            return _emit_broadcast(builder, arguments[0], n_lanes)

        return _VectorType(value, n_lanes)(value), codegen

    return load_vector, broadcast_scalar


load_narrow, broadcast_narrow = _make_intrinsics(NARROW_LANES)
load_medium, broadcast_medium = _make_intrinsics(MEDIUM_LANES)
load_wide, broadcast_wide = _make_intrinsics(WIDE_LANES)


@intrinsic
def store_vector(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Store a vector in consecutive elements."""

    def codegen(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _emit_address(context, builder, array, arguments), align=1)

    return types.void(array, types.intp, vector), codegen


@intrinsic
def pack_sort_keys(_: Any, vector: Any, index_mask: Any, index: Any) -> Any:
    """Return int32 keys that sort like the absolute values of a float32 vector, with `index` in the masked low bits."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        floats, index_mask, index = arguments
        value_mask = builder.xor(index_mask, ir.IntType(32)(2**31 - 1))
        bits = builder.bitcast(floats, context.get_value_type(signature.return_type))
        value_bits = builder.and_(bits, _emit_broadcast(builder, value_mask, WIDE_LANES))
        return builder.or_(value_bits, _emit_broadcast(builder, index, WIDE_LANES))

    return _VectorType(types.int32, WIDE_LANES)(vector, types.int32, types.int32), codegen


@intrinsic
def sort_pair(_: Any, first: Any, second: Any) -> Any:
    """Return the lane-wise minimum and maximum of two vectors."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        is_less = _emit_less_than(builder, first, arguments)
        minimum = builder.select(is_less, *arguments)
        maximum = builder.select(is_less, *arguments[::-1])
        return context.make_tuple(builder, signature.return_type, [minimum, maximum])

    return types.UniTuple(first, 2)(first, second), codegen


@intrinsic
def mask_less_than(_: Any, first: Any, second: Any) -> Any:
    """Return a uint16 with one bit per lane of two wide vectors, set where `first < second`."""

    def codegen(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.bitcast(_emit_less_than(builder, first, arguments), ir.IntType(WIDE_LANES))

    return types.uint16(first, second), codegen


@intrinsic
def count_trailing_zeros(_: Any, bits: Any) -> Any:
    """Return the index of the lowest set bit of an integer."""

    def codegen(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.cttz(*arguments, ir.IntType(1)(0))

    return bits(bits), codegen


@intrinsic
def sum_lanes(_: Any, vector: Any) -> Any:
    """Return the horizontal sum of a float vector."""

    def codegen(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        (sums,) = arguments
        stride = vector.n_lanes
        while stride := stride // 2:
            sums = builder.fadd(sums, _emit_shuffle(builder, sums, [lane ^ stride for lane in range(vector.n_lanes)]))
        return builder.extract_element(sums, ir.IntType(32)(0))

    return vector.dtype(vector), codegen


@intrinsic
def prefetch_element(_: Any, array: Any, offset: Any) -> Any:
    """Prefetch the cache line of one element."""

    def codegen(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        int32 = ir.IntType(32)
        function_type = ir.FunctionType(ir.VoidType(), [ir.PointerType(), int32, int32, int32])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        address = _emit_address(context, builder, array, arguments)
        builder.call(function, [address, int32(0), int32(3), int32(1)])  # Read access, all cache levels, data cache.

    return types.void(array, types.intp), codegen


def _register_operator(operation: Callable, instruction: str) -> None:
    @intrinsic
    def apply_instruction(_: Any, first: Any, second: Any) -> Any:
        def codegen(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            return getattr(builder, instruction)(*arguments, flags=_FASTMATH_FLAGS)

        return first(first, second), codegen

    # numba requires this signature to equal that of the lambda, which cannot have annotations.
    @overload(operation)
    def select_implementation(first, second):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202
        if isinstance(first, _VectorType) and first == second:
            return lambda first, second: apply_instruction(first, second)
        return None


_register_operator(operator.add, "fadd")
_register_operator(operator.mul, "fmul")
_register_operator(operator.truediv, "fdiv")
