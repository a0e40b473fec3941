"""Tries an op in each way that could show a fault before it is deployed."""

import contextlib
import inspect
import math
import re
import statistics
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, Literal

import torch
from torch import Tensor

from .._matching import matching
from .._memory import aligned_copy, bytes_of, misalignment, refuse_missing_storage
from .kernels import compile_for, kernel_for
from .op import UserOp, expanded
from .plan import Plan
from .toolchain import Target, can_compile

_H100 = Target((9, 0))
_LAP_SECONDS = 0.02
_CHECKED_BUILDS = {
    "the CPU with bounds checks": Target(macros=("LANEFUSE_CHECKED",)),
    "the CPU without thread fusion": Target(macros=("LANEFUSE_CHECKED", "LANEFUSE_UNFUSED")),
}
# The u of the accuracy bound in docs/numerics.md.
_ROUNDING = {torch.float16: 2**-10, torch.bfloat16: 2**-7, torch.float8_e4m3fn: 2**-4}


@dataclass
class CheckReport:
    """What `check` found. It is true if there are no problems."""

    name: str
    problems: list[str] = field(default_factory=list)
    ran: list[str] = field(default_factory=list)
    bits_agree: bool = False
    """Whether all the ways in `ran` gave the same outputs."""
    errors: dict[str, float] = field(default_factory=dict)
    """Each output's greatest distance from the reference."""
    seconds: dict[str, tuple[float, float]] = field(default_factory=dict)
    """For "cpu" and "cuda", the time of a call and that of a copy which moves as many bytes."""
    registers: int | None = None
    """The most that one of its CUDA kernels takes, if it was compiled for a GPU."""
    spilled_bytes: int | None = None

    def __bool__(self) -> bool:
        return not self.problems

    def __repr__(self) -> str:
        lines = list(self.problems)
        lines += [f"the bits agree on {', '.join(self.ran[:-1])} and {self.ran[-1]}"] if self.bits_agree else []
        lines += [f"{name} is within {error:.3g} of the reference" for name, error in self.errors.items()]
        for device, (own, copy) in self.seconds.items():
            lines.append(f"{device}: {own * 1e6:.1f} us, beside {copy * 1e6:.1f} us for a copy")
        if self.registers is None:
            lines.append("cuda: not compiled")
        else:
            ran = "" if "cuda" in self.seconds else "compiled but not run, with "
            lines.append(f"cuda: {ran}at most {self.registers} registers and {self.spilled_bytes} bytes spilled")
        return "\n  ".join([f"{self.name}: {'passed' if self else 'FAILED'}", *lines])


def _on(device: torch.device, value: Any) -> Any:
    """With the same strides and offset from 16 bytes, since those choose the kernel."""
    if not isinstance(value, Tensor):
        return value
    tensor = aligned_copy(value) if misalignment(value) else value.detach().resolve_neg()
    if tensor.device == device or tensor.numel() == 0:
        return tensor.to(device)
    span = 1 + sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    offset = tensor.data_ptr() % 16 // tensor.element_size()
    memory = tensor.new_empty(offset + span, device=device)
    memory[offset:] = tensor.as_strided((span,), (1,))
    return memory.as_strided(tensor.shape, tensor.stride(), offset)


def _differs(a: Tensor, b: Tensor) -> Tensor:
    """The bits inside a NaN are not promised."""
    return (bytes_of(a) != bytes_of(b)).any(-1) & ~(a.float().isnan() & b.float().isnan())


def _where(name: str, wrong: Tensor) -> str:
    return f"{int(wrong.sum())} of the {wrong.numel()} elements of {name}, first at {wrong.nonzero()[0].tolist()}"


def _seconds(call: Callable[[], object], device: torch.device) -> float:
    def lap(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            call()
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        return (time.perf_counter() - start) / calls

    lap(1)  # It loads the kernel, and touches the outputs' pages.
    calls = math.ceil(_LAP_SECONDS / lap(1))
    return statistics.median(lap(calls) for _ in range(5))


class _Trial:
    def __init__(self, op: UserOp, values: Sequence[Any]) -> None:
        self.op, self.values = op, values
        self.definition = op._definition
        self.names = [each.name for each in self.definition.outputs]
        self.plan: Plan = op._registration.plan(values)
        self.report = CheckReport(self.definition.name)

    def empty_outputs(self, device: torch.device) -> list[Tensor]:
        return [torch.empty(shape, dtype=dtype, device=device) for shape, dtype in self.plan.outputs]

    def run(self, target: Target, device: torch.device, filler: int = 0x55) -> list[Tensor]:
        outputs = self.empty_outputs(device)
        for output in outputs:
            bytes_of(output).fill_(filler)
        kernel = kernel_for(self.definition, self.plan.types, target)
        kernel(*expanded(self.plan, [_on(device, each) for each in self.values]), *outputs)
        return [each.cpu() for each in outputs]

    def compare_bits(self, results: dict[str, list[Tensor]]) -> None:
        (first, expected), *others = results.items()
        faults = [
            f"{way} differs from {first} in {_where(name, wrong)}"
            for way, outputs in others
            for name, wrong in zip(self.names, map(_differs, outputs, expected), strict=True)
            if wrong.any()
        ]
        self.report.problems += faults
        self.report.bits_agree = not faults

    def find_unwritten(self, outputs: list[Tensor]) -> None:
        others = self.run(Target(), torch.device("cpu"), filler=0x2A)
        for name, wrong in zip(self.names, map(_differs, outputs, others), strict=True):
            if wrong.any():
                self.report.problems.append(f"what the output held before shows in {_where(name, wrong)}")

    def compare_with(self, reference: Any, outputs: list[Tensor]) -> None:
        references = [*map(torch.as_tensor, reference if isinstance(reference, tuple | list) else [reference])]
        shapes = [list(each.shape) for each in outputs]
        if (given := [list(each.shape) for each in references]) != shapes:
            raise ValueError(f"check: the reference must give shapes {shapes}, but gives {given}")
        for name, output, value in zip(self.names, outputs, references, strict=True):
            exact = torch.atleast_1d(value.detach().cpu().double())
            got = torch.atleast_1d(output.double())
            if got.numel() == 0:
                continue
            rounded = exact.to(output.dtype).double()
            is_special = (got.isnan() & exact.isnan()) | (got.isinf() & (got == rounded))
            error = (got - exact).abs().nan_to_num(math.inf, math.inf).masked_fill(is_special, 0)
            self.report.errors[name] = error.max().item()
            has_rows = output.dim() >= self.values[0].dim() and exact.shape[-1] > 1
            if (wrong := error > _bound(exact, output.dtype, has_rows)).any():
                self.report.problems.append(f"the error is past the accuracy bound in {_where(name, wrong)}")

    def measure(self, device: torch.device) -> None:
        values = [_on(device, each) for each in self.values]
        outputs = self.empty_outputs(device)
        moved = sum(each.nbytes for each in (*values, *outputs) if isinstance(each, Tensor))
        source, copy = torch.zeros(2, moved // 2, dtype=torch.uint8, device=device)
        own = _seconds(lambda: self.op(*values, out=outputs), device)
        self.report.seconds[device.type] = own, _seconds(lambda: copy.copy_(source), device)


def _bound(exact: Tensor, dtype: torch.dtype, has_rows: bool) -> Tensor:
    size = exact.abs().nan_to_num(0, 0)
    if not dtype.is_floating_point:
        return torch.zeros_like(size)
    limits = torch.finfo(dtype)
    # A row's one value may be a sum that cancels, so the usual value counts too.
    scale = size.amax(-1, keepdim=True) if has_rows else size.clamp(min=size.median())
    return _ROUNDING.get(dtype, 0) * size + 2e-5 * scale + limits.smallest_normal * limits.eps


def _gpu_for(first: Tensor) -> torch.device | None:
    if first.is_cuda:
        return first.device
    usable = can_compile(_H100) and torch.cuda.is_available() and torch.cuda.get_device_capability() >= (8, 0)
    return torch.device("cuda", torch.cuda.current_device()) if usable else None


def _widened(value: Any) -> Any:
    value = _on(torch.device("cpu"), value)
    return value.double() if isinstance(value, Tensor) and value.is_floating_point() else value


def _call_reference(reference: Any, op: UserOp, inputs: Sequence[Any], named: dict[str, Any]) -> Any:
    """It also gets the defaults that it names."""
    with contextlib.suppress(TypeError, ValueError):  # Torch's own functions have no signature.
        wanted = [*inspect.signature(reference).parameters][len(inputs) :]
        named = {each.name: each.default for each in op._definition.scalars if each.name in wanted} | named
    return reference(*map(_widened, inputs), **{name: _widened(each) for name, each in named.items()})


def check(op: UserOp, /, *inputs: Any, reference: Any = None, **scalars: Any) -> CheckReport:
    """Runs `op(*inputs, **scalars)` with bounds checks, with and without thread fusion, and on the GPU if there is one.

    It compares the bits, and times the op beside a copy. With nvcc but no GPU, it compiles the op for an H100.
    `reference` is the right result, or a function of the same arguments that gives it. That gets them on the CPU,
    with floating-point tensors in float64.
    """
    if not isinstance(op, UserOp):
        raise ValueError(f"check: op must come from row_op or load, but is {op!r}")
    trial = _Trial(op, op._bind(inputs, scalars))
    definition, report, cpu = trial.definition, trial.report, torch.device("cpu")
    for tensor, value in zip(definition.inputs, trial.values, strict=False):
        refuse_missing_storage(definition.name, tensor.name, value)
    gpu = _gpu_for(trial.values[0])
    cuda = Target.of(gpu) if gpu else _H100
    targets = [cuda] * bool(gpu or can_compile(cuda)) + [Target(), *_CHECKED_BUILDS.values()]
    with ThreadPoolExecutor() as pool:
        builds = {each: pool.submit(compile_for, definition, trial.plan.types, each) for each in targets}
    builds[Target()].result()  # Of several errors, this compiler's is the first to see.
    if cuda in builds:
        log = builds[cuda].result().log
        report.registers = max(map(int, re.findall(r"Used (\d+) registers", log)), default=0)
        report.spilled_bytes = max(map(int, re.findall(r"(\d+) bytes spill stores", log)), default=0)

    unit: Literal["hopper", "ampere"] = "hopper" if cuda.gpu and cuda.gpu >= (9, 0) else "ampere"
    with matching(unit):
        try:
            checked = {way: trial.run(target, cpu) for way, target in _CHECKED_BUILDS.items()}
        except IndexError as error:  # The other builds would make that access.
            report.problems.append(f"an access is out of bounds: {error}")
            return report
        results = {"the CPU": trial.run(Target(), cpu), **checked}
        trial.find_unwritten(results["the CPU"])
    if gpu:
        results["the GPU"] = trial.run(cuda, gpu)
    report.ran = list(results)
    trial.compare_bits(results)
    if callable(reference):
        reference = _call_reference(reference, op, inputs, scalars)
    if reference is not None:
        trial.compare_with(reference, results["the CPU"])
    for device in filter(None, (cpu, gpu)):
        trial.measure(device)
    return report
