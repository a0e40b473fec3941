"""A workload's arguments in order, and lanefuse's call on them."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import checkout  # noqa: F401
import torch
from sweeps import VALUES, VIEWS
from torch import Tensor

import lanefuse
from fixtures.tensors import inputs
from tools.manifest.workloads import Workload

Call = Callable[..., Any]


def arguments(workload: Workload, device: str) -> list[Tensor]:
    x, *rest = inputs(workload, device).values()
    if workload.name in VIEWS:
        x = VIEWS[workload.name](torch.cat([x, x], -1))
    if workload.name in VALUES:
        x = VALUES[workload.name][1](x)
    if workload.name == "f32-weights":
        rest = [parameter.float() for parameter in rest]
    if "page_table" in workload.own_given:
        *_, lengths, table = rest
        slots = table.shape[1] * workload.sizes["S"]
        lengths.random_(1, slots + 1) if workload.name == "ragged" else lengths.fill_(slots)
        table.copy_(torch.randperm(table.numel()).view_as(table))
    return [x, *rest]


def our_call(workload: Workload) -> Call:
    call = functools.partial(getattr(lanefuse, workload.op), **workload.options)
    given = {array.name for array in workload.arrays if array.draw}
    names = [name for name in workload.entry.arguments if name in given]
    if names == list(inspect.signature(call).parameters)[: len(names)]:
        return call  # Naming the tensors would add a microsecond.
    return lambda *tensors: call(**dict(zip(names, tensors, strict=True)))


def moved_bytes(workload: Workload, given: list[Tensor]) -> int:
    """The manifest's, less the experts that no token reaches and the slots that no key fills."""
    if "page_table" in workload.own_given:
        q, k, _, lengths, _ = given
        return 2 * (q.nbytes + int(lengths.sum()) * k[0, 0].nbytes)
    if workload.op != "fused_moe":
        return workload.bytes
    hidden, scores, gate_up, down, *bias = given
    _, ids = lanefuse.fused_topk(scores, correction_bias=next(iter(bias), None), **workload.options)
    return 2 * hidden.nbytes + len(ids.unique()) * (gate_up[0].nbytes + down[0].nbytes)
