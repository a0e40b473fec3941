"""transformers' rotary embeddings, for rope to stand in.

Such a module gives cosines and sines once for all layers, and each layer hands them to apply_rotary_pos_emb, a function
of the model's source file. The module's own code still runs, and our table is used only if it agrees with that. The
function is wrapped once, and the wrapper changes nothing for cosines that no patched module gave.
"""

import functools
import json
import sys
import types
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple

import sympy
import torch
from torch import Tensor, nn
from torch.compiler import is_dynamo_compiling

from .._arguments import FLOATS
from .._decoder.options import Options
from .._decoder.rope import read_rope
from .._generated import api, ops
from .calls import check_plain
from .exact import source_of, with_source
from .formula import BranchWatcher, GradientWatcher, Rule, Tracer, Unfit, unchanged
from .side_effects import OutsideWatcher
from .stand_in import MISSING, Path, Reader, Refused, input_names, is_own_forward

_FUNCTION = "apply_rotary_pos_emb"
_MOST_POSITIONS = 1 << 20
_RULES: dict[str, Rule] = {
    **dict.fromkeys(("slice", "split"), unchanged),
    "cat": lambda parts, dim=0: sum(n * x for n, x in enumerate(parts, 1)),
}


class _Angles(NamedTuple):
    positions: Tensor
    table: Tensor


def _turn(q: Any, k: Any, angles: _Angles, dtype: torch.dtype) -> tuple[Tensor, ...]:
    """Both are [B, heads, T, D], as views of [B, T, heads, D]."""
    check_plain((q, k))
    (batch, length), size = angles.positions.shape, angles.table.shape[1]
    for x in (q, k):
        if not isinstance(x, Tensor) or x.dtype not in FLOATS or x.device != angles.table.device:
            raise Unfit("is given other than floats on the device of its angles")
        if x.shape[2:] != (length, size) or batch not in (1, len(x)) or x.stride(1) > x.stride(2):
            raise Unfit("is given heads of another shape or layout")
    heads = (x.transpose(1, 2).to(torch.promote_types(x.dtype, dtype)) for x in (q, k))
    return tuple(
        ops.rope(x, angles.positions.expand(len(x), -1), angles.table, False, None, 0.0).transpose(1, 2) for x in heads
    )


def _watched(result: Tensor, source: object) -> Tensor:
    """A write through .data counts no version, and to compare values in each layer would wait for the GPU.

    So they are compared only once the tensor's memory was handed out for writing, which ends a copy-on-write.
    """
    result = with_source(result, (source, result.clone()))
    torch._lazy_clone(result)  # That clone is dropped, so nothing is copied.
    return result


def _source_if_unchanged(result: Any) -> Any:
    match source_of(result):
        case (source, values) if torch._C._is_cow_tensor(result) or result.equal(values):  # type: ignore[attr-defined]
            return source
    return None


def _wrapped(own: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(own)
    def apply(*args: Any, **kwargs: Any) -> Any:
        angles = _source_if_unchanged(args[2]) if len(args) == 4 and not kwargs else None
        if isinstance(angles, _Angles) and _source_if_unchanged(args[3]) is angles.positions:
            try:
                return _turn(args[0], args[1], angles, args[2].dtype)
            except Unfit:
                pass
        return own(*args, **kwargs)

    apply.__dict__["_lanefuse_wraps"] = own
    return apply


def _own_function(module: nn.Module) -> Any:
    """The package `kernels` makes a module of it, whose forward has it in its closure."""
    named = getattr(sys.modules.get(type(module).__module__), _FUNCTION, None)
    if isinstance(named, nn.Module):
        for cell in type(named).forward.__closure__ or ():
            if getattr(cell.cell_contents, "__name__", None) == _FUNCTION:
                return cell.cell_contents
    return getattr(named, "_lanefuse_wraps", named)


def _wrap_function(module: nn.Module) -> None:
    file = sys.modules[type(module).__module__]
    named = getattr(file, _FUNCTION)
    if isinstance(named, nn.Module):  # Its forward may hand the call to a kernel from the Hub, so ours comes first.
        if is_own_forward(named, named.forward):
            named.forward = _wrapped(named.forward)
    elif not hasattr(named, "_lanefuse_wraps"):
        setattr(file, _FUNCTION, _wrapped(named))


def _copies_of_each_angle(reader: Reader, function: Callable[..., Any]) -> int:
    """In a row of the cosines that the function takes. Raises Unfit unless it turns the two halves of each head."""
    if not isinstance(function, types.FunctionType):
        raise Unfit(f"goes with an {_FUNCTION} that is a {type(function).__name__}")
    OutsideWatcher(reader.read).check_value(_FUNCTION, function)
    generator = torch.Generator().manual_seed(0)
    q, k, cos, sin = (
        torch.randn(shape, generator=generator, dtype=torch.float32, device="cpu")
        for shape in ((2, 5, 3, 8), (2, 1, 3, 8), (2, 3, 4), (2, 3, 4))
    )
    turns = [torch.complex(*x.chunk(2, -1)) * torch.complex(cos, sin)[:, None] for x in (q, k)]
    for copies in (2, 1):
        tracer = Tracer(_RULES)
        given = {"q": q.clone(), "k": k.clone(), "cos": cos.repeat(1, 1, copies), "sin": sin.repeat(1, 1, copies)}
        operands = [tracer.named(name, each) for name, each in given.items()]
        try:
            with BranchWatcher((2, 3).__contains__), tracer, torch.enable_grad(), GradientWatcher() as gradients:
                results = function(*operands)
        except (RuntimeError, TypeError, ValueError, Unfit):
            continue
        if gradients.has_seen_one:
            raise Unfit(f"goes with an {_FUNCTION} that stops or changes its gradients")
        # Two polynomials that agree on random numbers are the same.
        if (
            type(results) is tuple
            and len(results) == 2
            and all(
                tracer.formula_of(result).is_polynomial(*sympy.symbols(list(given)))
                and result.shape == (*turned.shape[:-1], 8)
                and torch.allclose(result, torch.cat([turned.real, turned.imag], -1), 1e-5, 1e-5)
                for result, turned in zip(results, turns, strict=True)
            )
        ):
            return copies
    raise Unfit(f"goes with an {_FUNCTION} that doesn't turn the two halves of each head")


@functools.lru_cache(maxsize=4)
@torch.inference_mode(False)
def _table(length: int, own: tuple[float, ...], scale: float, settings: str, device: torch.device) -> Tensor:
    """With the Decoder's frequencies if the module's are those but for torch's rounding, which varies by machine."""
    frequencies = own
    try:
        exact = read_rope(Options(json.loads(settings), "its config"), 2 * len(own), 10000, length)
        pairs = zip((*exact.frequencies, exact.scale), (*own, scale), strict=True)
        if all(abs(ours - theirs) < 4e-6 * ours for ours, theirs in pairs):
            frequencies, scale = exact.frequencies, exact.scale
    except ValueError:  # The Decoder has no such RoPE.
        pass
    given = torch.tensor(frequencies, dtype=torch.float32, device=device)
    return api.rope_table(length, 2 * len(own), frequencies=given, scale=scale)


def _angles_behind(module: Any, positions: Tensor, results: Any, copies: int) -> _Angles:
    if positions.dim() != 2 or positions.dtype not in (torch.int64, torch.int32) or positions.numel() == 0:
        raise Unfit(f"is given positions of {positions.dtype} and of shape {list(positions.shape)}")
    first, last = torch.stack(positions.aminmax()).tolist()
    if first < 0 or last >= _MOST_POSITIONS:
        raise Unfit(f"is given positions from {first} to {last}")
    frequencies, scale = tuple(module.inv_freq.tolist()), float(getattr(module, "attention_scaling", 1))
    settings = json.dumps(getattr(getattr(module, "config", None), "rope_parameters", None), default=str)
    table = _table(1 << max(last.bit_length(), 10), frequencies, scale, settings, positions.device)
    shape = (*positions.shape, copies * len(frequencies))
    if (
        type(results) is not tuple
        or [(type(each), each.shape, each.device) for each in results] != [(Tensor, shape, table.device)] * 2
    ):
        raise Unfit(f"gives something other than cosines and sines of shape {list(shape)}")
    if results[0].dtype not in FLOATS or results[0].requires_grad or results[1].requires_grad:
        raise Unfit(f"gives angles in {results[0].dtype}, or ones that need gradients")
    # In float32, since a CPU's autocast refuses to stack halves of another dtype than its own.
    theirs = torch.stack([each.float() for each in results], 2).unflatten(3, (copies, -1))
    # The module's angles are float32, so they lose digits as they grow.
    allowed = scale * (torch.finfo(results[0].dtype).eps + 1e-6 * (last + 1) * max(frequencies))
    if not (theirs - table[positions].unflatten(2, (2, 1, -1))).abs().max() <= allowed:
        raise Unfit("has other angles than its positions times its inv_freq")
    return _Angles(positions.clone(), table)


class RotaryEmbeddings:
    inputs: tuple[int, ...] = (2,)
    runs_other_code = True

    def may_include(self, module: nn.Module) -> bool:
        return "inv_freq" in module._buffers and _own_function(module) is not None

    def is_named_so(self, name: str, module: nn.Module) -> bool:
        return self.may_include(module)

    def survey(self, module: nn.Module) -> Iterator[list[Hashable]]:
        yield [self.situation(module)]

    def situation(self, module: nn.Module, *inputs: Tensor) -> Hashable:
        return ()

    def examine(self, reader: Reader, situation: Any) -> tuple[tuple[Path | None, ...], int]:
        """Its option is the number of copies of each angle."""
        if len(names := input_names(reader.module)) != 2:
            raise Unfit(f"takes ({', '.join(names)}), not a tensor and its positions")
        frequencies = reader.read("inv_freq")
        if frequencies is MISSING or frequencies.dim() != 1:
            raise Unfit("has no list of frequencies as inv_freq")
        reader.read(sys.modules[type(reader.module).__module__], _FUNCTION)
        copies = _copies_of_each_angle(reader, _own_function(reader.module))
        shape = [2, 3, copies * len(frequencies)]
        x = torch.ones(2, 3, dtype=torch.float32, device="cpu")

        def fits(*axes: int) -> bool:
            positions = x.new_ones(*axes, 2, 3, dtype=torch.int64)
            try:  # Some types of RoPE would change the module's frequencies first.
                results = reader.run_forward(
                    (x, positions), lambda _, own: x.new_ones(own.shape), {("rope_type",): "default"}
                )
            except Refused:
                return False
            return type(results) is tuple and [list(getattr(each, "shape", ())) for each in results] == [shape] * 2

        if fits(3):
            raise Unfit("takes a position on each of several axes")
        if not fits():
            raise Unfit("gives something other than a cosine and a sine for each position and frequency")
        reader.gradients.has_seen_one = False  # Its own code still runs.
        return (), copies

    def run(self, module: nn.Module, options: int, *inputs_and_weights: Any) -> Any:
        _, positions = inputs_and_weights
        results = type(module).forward(module, *inputs_and_weights)
        # A compiler fuses the function's steps itself, and a capture can't wait to see the positions.
        if is_dynamo_compiling() or (positions.is_cuda and torch.cuda.is_current_stream_capturing()):
            return results
        angles = _angles_behind(module, positions, results, options)
        _wrap_function(module)
        return _watched(results[0], angles), _watched(results[1], angles.positions)
