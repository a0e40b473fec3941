"""The model's arithmetic, all of it in lanefuse's ops.

Values are rounded where a module of transformers returns them, so that a patched model has the same bits.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from .._generated import api as lf
from .._quantized import QuantizedWeight
from .config import Activation, Config, Routing

Weight = Tensor | QuantizedWeight


class Cache(NamedTuple):
    keys: list[Tensor]
    """For each layer, [pages, page size, kv heads, head size]."""
    values: list[Tensor]
    rope_table: Tensor


class Batch(NamedTuple):
    """The new tokens of some sequences, packed. All are int32 but the ones."""

    ids: Tensor
    positions: Tensor
    slots: Tensor
    query_starts: Tensor | None
    """None if each sequence has one token, which spares attention a plan."""
    lengths: Tensor
    page_table: Tensor
    wanted: Tensor
    """The tokens whose logits are wanted."""
    rows: Tensor
    """0, 1, 2 and so on."""
    ones: Tensor

    def gather(self, table: Tensor, indices: Tensor, factor: float = 1.0) -> Tensor:
        """table[indices] · factor, which is what unpermuting comes to with one choice for each token."""
        return lf.moe_unpermute(table, indices, self.ones[: len(indices)], routed_scaling_factor=factor)

    def scaled(self, x: Tensor, factor: float) -> Tensor:
        return x if factor == 1 else self.gather(x, self.rows[: len(x)], factor)


class Linear(NamedTuple):
    weight: Weight
    bias: Tensor | None

    def __call__(self, x: Tensor) -> Tensor:
        return lf.linear(x, self.weight, self.bias)


class Mlp(NamedTuple):
    gate_up: Linear
    down: Linear

    def __call__(self, x: Tensor, activation: Activation) -> Tensor:
        x = self.gate_up(x)
        if activation == "silu":
            return self.down(lf.silu_and_mul(x))
        return self.down(lf.gelu_and_mul(x, approximate="tanh" if activation == "gelu_tanh" else "none"))


class Experts(NamedTuple):
    router: Linear
    gate_up: Linear
    down: Linear
    routing: Routing

    def __call__(self, x: Tensor, activation: Activation) -> Tensor:
        limit = self.routing.gpt_oss_limit
        return lf.fused_moe(
            x,
            self.router(x),
            self.gate_up.weight,
            self.down.weight,
            self.routing.top_k,
            renormalize=self.routing.renormalize,
            activation=activation if limit is None else "gpt_oss",
            bias_gate_up=self.gate_up.bias,
            bias_down=self.down.bias,
            interleaved=limit is not None,
            limit=limit,
        )


class Layer(NamedTuple):
    attention_norm: Tensor
    qkv: Linear
    q_norm: Tensor | None
    k_norm: Tensor | None
    sinks: Tensor | None
    window: int | None
    out: Linear
    mlp_norm: Tensor
    mlp: Mlp | Experts

    def attend(self, x: Tensor, keys: Tensor, values: Tensor, table: Tensor, batch: Batch, config: Config) -> Tensor:
        q = lf.rope_and_cache(
            self.qkv(x),
            batch.positions,
            table,
            batch.slots,
            keys,
            values,
            q_norm_weight=self.q_norm,
            k_norm_weight=self.k_norm,
            eps=config.eps,
            round_norm=True,
        )
        return lf.attention(
            q[:, None] if batch.query_starts is None else q,
            keys,
            values,
            scale=config.attention_scale,
            window=self.window,
            sinks=self.sinks,
            lengths=batch.lengths,
            page_table=batch.page_table,
            query_starts=batch.query_starts,
        ).flatten(1)


class Model(NamedTuple):
    config: Config
    embedding: Tensor
    layers: list[Layer]
    norm: Tensor
    head: Weight

    def __call__(self, batch: Batch, cache: Cache) -> Tensor:
        """Caches the batch's keys and values, and gives the wanted tokens' logits in float32."""
        config = self.config

        def add_and_norm(update: Tensor, residual: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
            return lf.fused_add_rms_norm(batch.scaled(update, config.residual_factor), residual, weight, config.eps)

        residual = batch.gather(self.embedding, batch.ids, config.embedding_factor)
        x = lf.rms_norm(residual, self.layers[0].attention_norm, config.eps)
        next_norms = [layer.attention_norm for layer in self.layers[1:]] + [self.norm]
        for layer, keys, values, next_norm in zip(self.layers, cache.keys, cache.values, next_norms, strict=True):
            x = layer.attend(x, keys, values, cache.rope_table, batch, config)
            if layer is self.layers[-1] and len(batch.wanted) < len(x):  # The other tokens are done.
                x, residual = batch.gather(x, batch.wanted), batch.gather(residual, batch.wanted)
            x, residual = add_and_norm(layer.out(x), residual, layer.mlp_norm)
            x, residual = add_and_norm(layer.mlp(x, config.activation), residual, next_norm)
        return batch.scaled(lf.linear(x, self.head, out_dtype=torch.float32), config.logits_factor)
