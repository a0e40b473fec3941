"""A mixture-of-experts layer whose experts are spread over the ranks of torch.distributed."""

from collections.abc import Callable
from typing import Any, Literal

import torch
import torch.distributed as dist
from torch import Tensor, nn

from ._generated.api import fused_experts, moe_permute_nopad, moe_unpermute
from ._gradients import taint
from ._quantized import QuantizedWeight

# torch imports this on an op's first dispatch, and its default arguments then keep the group alive for ever. Gloo's
# threads would outlast destroy_process_group(), and now and then abort the process as it ends.
if dist.is_available() and not dist.is_initialized():
    import torch.distributed.nn

# What overflows float16 is still a normal number after a division by this.
_FLOAT16_HEADROOM = 2.0**29


class ExpertParallelMoe(nn.Module):
    """fused_experts across ranks. Each brings its own tokens, and holds the experts after those of the rank before.

    The weights are this rank's share, [L, 2F, H] and [L, H, F]; L may differ between ranks, and may be 0. All ranks
    of the group must make the layer together, and make each call together. A call waits for the device once, since the
    all-to-all needs its sizes on the host.
    """

    def __init__(
        self,
        w_gate_up: Tensor | QuantizedWeight,
        w_down: Tensor | QuantizedWeight,
        *,
        activation: Literal["silu", "gelu", "gelu_tanh"] = "silu",
        routed_scaling_factor: float = 1.0,
        group: dist.ProcessGroup | None = None,
    ) -> None:
        super().__init__()
        self.w_gate_up, self.w_down = (
            each if isinstance(each, QuantizedWeight) else nn.Parameter(each, requires_grad=False)
            for each in (w_gate_up, w_down)
        )
        self.activation = activation
        self.routed_scaling_factor = routed_scaling_factor
        self.group = group
        ranks = dist.get_world_size(group)
        own = torch.full((ranks,), len(w_down), device=w_down.device)
        self.shares: list[int] = self._exchange(own, [1] * ranks, [1] * ranks).tolist()
        """How many experts each rank holds."""

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        """Quantised weights are no parameters, but follow the layer to another device."""
        for name, weight in vars(self).items():
            if isinstance(weight, QuantizedWeight):
                vars(self)[name] = weight.to(fn(torch.empty(0, device=weight.device)).device)
        return super()._apply(fn, recurse)  # type: ignore[no-untyped-call]

    def _exchange(self, rows: Tensor, sent: list[int], received: list[int]) -> Tensor:
        arrived = rows.new_empty((sum(received), *rows.shape[1:]))
        dist.all_to_all_single(arrived, rows.detach(), received, sent, group=self.group)
        return arrived

    def _unweighted_results(self, rows: Tensor, ids: Tensor) -> Tensor:
        """Each row through its expert. float16 gives float32: a result may be in range only once weighted."""

        def scaled_by(scale: float, ids: Tensor) -> Tensor:
            if len(rows) == 0:  # Then there may be no experts either.
                return rows
            weights = torch.full((len(rows), 1), scale, dtype=torch.float32, device=rows.device)
            return fused_experts(rows, weights, ids[:, None], self.w_gate_up, self.w_down, activation=self.activation)

        results = scaled_by(1.0, ids)
        if rows.dtype != torch.float16:
            return results
        # Only rows that overflowed are computed again, and finding them needs no wait for the device.
        overflowed = results.isinf()
        shrunk = scaled_by(1 / _FLOAT16_HEADROOM, ids.where(overflowed.any(-1), -1))
        return torch.where(overflowed, shrunk.float() * _FLOAT16_HEADROOM, results)

    def forward(
        self, hidden: Tensor, topk_weights: Tensor, topk_ids: Tensor, *, shared_output: Tensor | None = None
    ) -> Tensor:
        """The whole layer's result for this rank's tokens, of which there may be none. The ids count all experts."""
        ranks, held = len(self.shares), len(self.w_down)
        if shared_output is not None and shared_output.dtype != hidden.dtype:
            raise ValueError(
                f"ExpertParallelMoe: shared_output must have dtype {hidden.dtype}, but has {shared_output.dtype}"
            )
        # In the order of the experts, the rows are in that of the ranks too.
        outgoing = moe_permute_nopad(hidden, topk_ids, sum(self.shares))
        incoming_sizes = self._exchange(outgoing.true_sizes, self.shares, [held] * ranks)
        sizes = torch.cat([outgoing.true_sizes, incoming_sizes]).cpu().split([*self.shares, *[held] * ranks])
        totals = [int(part.sum()) for part in sizes]
        sent, received = totals[:ranks], totals[ranks:]

        rows = self._exchange(outgoing.perm_h[: sum(sent)], sent, received)
        experts = torch.arange(held, device=rows.device).repeat(ranks)
        rows = self._unweighted_results(rows, experts.repeat_interleave(incoming_sizes, output_size=len(rows)))

        results = outgoing.perm_h.detach()[: sum(sent)].to(rows.dtype)  # They come back into the permuted rows.
        dist.all_to_all_single(results.detach(), rows.detach(), sent, received, group=self.group)
        taint("ExpertParallelMoe", [results], [hidden, *self.parameters()])
        return moe_unpermute(
            results,
            outgoing.fwd_idx,
            topk_weights,
            routed_scaling_factor=self.routed_scaling_factor,
            shared_output=None if shared_output is None else shared_output.to(rows.dtype),
        ).to(hidden.dtype)
