"""The checked mode: with GOOWE_CHECKED=1, kernels are compiled with bounds.

A plain array raises IndexError. A breach of a span ends the process, as an exception would be lost in a
kernel that is called by its address.
"""

import ctypes
import os
import sys
import traceback
from typing import Any

from llvmlite import binding, ir
from numba.core import cgutils

CHECKED = os.environ.get("GOOWE_CHECKED") == "1"
BREACH_STATUS = 70


@ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)
def _report_breach(kernel: bytes, index: int, count: int, size: int) -> None:
    try:
        traceback.print_stack(sys._getframe(1), file=sys.__stderr__)
        message = f"Out of bounds in {kernel.decode()}: {count} items at {index}, in a span of {size}."
        print(message, file=sys.__stderr__, flush=True)
    finally:
        os._exit(BREACH_STATUS)


if CHECKED:
    binding.add_symbol("goowe_report_breach", ctypes.cast(_report_breach, ctypes.c_void_p).value)


def require_within(context: Any, builder: Any, index: Any, count: int, size: Any) -> None:
    """Check that `count` items from `index` on lie within `size`. With none, only the sign counts."""
    outside = builder.icmp_signed("<", index, index.type(0))
    if count:
        outside = builder.or_(outside, builder.icmp_signed(">", index, builder.sub(size, size.type(count))))
    with builder.if_then(outside, likely=False):
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[index.type] * 3])
        report = cgutils.get_or_insert_function(builder.module, kind, "goowe_report_breach")
        kernel = context.insert_const_string(builder.module, builder.module.name.partition("$")[0])
        builder.call(report, [kernel, index, index.type(count), size])
        builder.unreachable()
