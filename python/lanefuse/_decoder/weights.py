"""Makes a Model of a checkpoint's tensors, one weight at a time."""

import dataclasses
from collections.abc import Mapping

import torch
from torch import Tensor

from .._quantize import quantize
from .._quantized import Format, QuantizedWeight
from .checkpoint import Tensors
from .config import Config, Routing
from .model import Experts, Layer, Linear, Mlp, Model, Weight
from .packed import Unpacker, joined

_EMBEDDING, _HEAD = "model.embed_tokens.weight", "lm_head.weight"


@dataclasses.dataclass
class Loader:
    config: Config
    tensors: Tensors
    device: torch.device
    dtype: torch.dtype | None
    """By default the embedding's."""
    unpack: Unpacker | None = None
    format: Format | None = None
    """What the layers' weights are to be quantised to."""

    def model(self) -> Model:
        # The largest come first, while there is the most room for a second copy.
        shape, is_tied = (self.config.vocabulary, self.config.hidden_size), self.config.is_tied
        embedding = self._tensor(_HEAD if is_tied and _EMBEDDING not in self.tensors else _EMBEDDING, *shape)
        self.dtype = embedding.dtype
        head = embedding if is_tied and _HEAD not in self.tensors else self._stored(_HEAD, *shape)
        if is_tied and isinstance(head, Tensor) and torch.equal(head, embedding):
            head = embedding
        layers = [self._layer(index) for index in range(len(self.config.windows))]
        return Model(self.config, embedding, layers, self._tensor("model.norm.weight", shape[1]), head)

    def _tensor(self, name: str, *shape: int) -> Tensor:
        return self.tensors.take(name, shape).to(self.device).to(self.dtype)

    def _stored(self, name: str, *shape: int, is_transposed: bool = False) -> Weight:
        if self.unpack and (weight := self.unpack(self.tensors, name, shape)) is not None:
            return weight.to(self.device)
        if is_transposed:
            return self._tensor(name, *shape[:-2], shape[-1], shape[-2]).mT.contiguous()
        return self._tensor(name, *shape)

    def _shrunk(self, name: str, weight: Weight) -> Weight:
        if self.format is None or isinstance(weight, QuantizedWeight):
            return weight
        try:
            return quantize(weight, self.format)
        except ValueError as error:
            raise ValueError(f"Decoder: {name} can't be in {self.format}: {error}") from None

    def _linear(self, prefix: str, rows: Mapping[str, int], columns: int, has_bias: bool) -> Linear:
        """One product in place of all that are named."""
        label = f"{prefix}.{' and '.join(rows)}"
        parts = [self._stored(f"{prefix}.{name}.weight", count, columns) for name, count in rows.items()]
        biases = [self._tensor(f"{prefix}.{name}.bias", count) for name, count in rows.items() if has_bias]
        weight = joined(label, parts, torch.cat) if parts[1:] else parts[0]
        return Linear(self._shrunk(label, weight), torch.cat(biases) if biases else None)

    def _mlp(self, prefix: str, width: int) -> Mlp:
        hidden, has_bias = self.config.hidden_size, self.config.has_mlp_bias
        gate_up = self._linear(prefix, {"gate_proj": width, "up_proj": width}, hidden, has_bias)
        return Mlp(gate_up, self._linear(prefix, {"down_proj": hidden}, width, has_bias))

    def _first_of(self, *names: str) -> str:
        return next((name for name in names if name in self.tensors), names[-1])

    def _experts(self, layer: str, routing: Routing) -> Experts:
        hidden, count, is_gpt_oss = self.config.hidden_size, routing.experts, routing.gpt_oss_limit is not None
        places = ("block_sparse_moe.router.layer", "block_sparse_moe.router", "mlp.router", "mlp.gate")
        name = self._first_of(*(f"{layer}.{each}.weight" for each in (places[2:3] if is_gpt_oss else places)))
        bias = self._tensor(f"{layer}.mlp.router.bias", count) if is_gpt_oss else None
        router = Linear(self._stored(name, count, hidden), bias)
        block = f"{layer}.block_sparse_moe" if "block_sparse_moe" in name else f"{layer}.mlp"

        if any(f"{block}.experts.0.up_proj.{part}" in self.tensors for part in ("weight", "weight_packed")):
            singles = [self._mlp(f"{block}.experts.{expert}", routing.width) for expert in range(count)]
            gate_up, down = (
                Linear(joined(f"{block}.experts", [each.weight for each in parts], torch.stack), None)
                for parts in zip(*singles, strict=True)
            )
            return Experts(router, gate_up, down, routing)

        def stacked(granite_name: str, usual_name: str, rows: int, columns: int) -> Linear:
            name = self._first_of(f"{block}.{granite_name}.weight", f"{block}.experts.{usual_name}")
            weight = self._shrunk(name, self._stored(name, count, rows, columns, is_transposed=is_gpt_oss))
            return Linear(weight, self._tensor(f"{name}_bias", count, rows) if is_gpt_oss else None)

        gate_up = stacked("input_linear", "gate_up_proj", 2 * routing.width, hidden)
        return Experts(router, gate_up, stacked("output_linear", "down_proj", hidden, routing.width), routing)

    def _layer(self, index: int) -> Layer:
        config, routing = self.config, self.config.routing
        layer, attention = f"model.layers.{index}", f"model.layers.{index}.self_attn"
        hidden, q_width, kv_width = (
            config.hidden_size,
            config.heads * config.head_size,
            config.kv_heads * config.head_size,
        )
        widths = {"q_proj": q_width, "k_proj": kv_width, "v_proj": kv_width}
        is_sparse = routing is not None and index not in routing.dense_layers
        return Layer(
            attention_norm=self._tensor(f"{layer}.input_layernorm.weight", hidden),
            qkv=self._linear(attention, widths, hidden, config.has_qkv_bias),
            q_norm=self._tensor(f"{attention}.q_norm.weight", config.head_size) if config.has_qk_norm else None,
            k_norm=self._tensor(f"{attention}.k_norm.weight", config.head_size) if config.has_qk_norm else None,
            sinks=self._tensor(f"{attention}.sinks", config.heads) if config.has_sinks else None,
            window=config.windows[index],
            out=self._linear(attention, {"o_proj": hidden}, q_width, config.has_out_bias),
            mlp_norm=self._tensor(f"{layer}.post_attention_layernorm.weight", hidden),
            mlp=self._experts(layer, routing) if routing and is_sparse else self._mlp(f"{layer}.mlp", config.mlp_width),
        )
