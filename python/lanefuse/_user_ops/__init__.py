"""Ops that users write as C++ text, which are compiled on first use."""

from .check import CheckReport, check
from .diagnostics import CompileError
from .kernel_file import KernelFile, load
from .op import UserOp
from .row_op import RowOp, row_op

__all__ = ["CheckReport", "CompileError", "KernelFile", "RowOp", "UserOp", "check", "load", "row_op"]
