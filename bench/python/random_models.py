"""Models in the shapes of published models, with random weights."""

from collections.abc import Sequence
from typing import Any

import checkout  # noqa: F401
import torch
from torch import Tensor

from fixtures.tensors import normal
from lanefuse._arguments import FLOATS
from lanefuse._decoder.checkpoint import Tensors
from lanefuse._decoder.config import read_config
from lanefuse._decoder.model import Model
from lanefuse._decoder.options import Options
from lanefuse._decoder.weights import Loader


def _config(kind: str, layers: int, sizes: tuple[int, ...], heads: tuple[int, ...], **more: object) -> dict[str, Any]:
    names = ("vocab_size", "hidden_size", "intermediate_size", "num_attention_heads", "num_key_value_heads", "head_dim")
    fixed = {"model_type": kind, "num_hidden_layers": layers, "max_position_embeddings": 8192}
    return fixed | dict(zip(names, sizes + heads, strict=True)) | more


_EXPERTS = {"num_experts": 128, "num_experts_per_tok": 8, "moe_intermediate_size": 768, "norm_topk_prob": True}
CONFIGS = {
    "smollm2-135m": _config("llama", 30, (49152, 576, 1536), (9, 3, 64), tie_word_embeddings=True),
    "llama-3.2-1b": _config("llama", 16, (128256, 2048, 8192), (32, 8, 64), tie_word_embeddings=True),
    "llama-3.1-8b": _config("llama", 32, (128256, 4096, 14336), (32, 8, 128)),
    "qwen3-30b-a3b": _config("qwen3_moe", 48, (151936, 2048, 6144), (32, 4, 128), **_EXPERTS),
}


class _RandomTensors(Tensors):
    def __init__(self, device: str) -> None:
        self._device = device

    def __contains__(self, name: str) -> bool:
        return name == "model.embed_tokens.weight"

    def take(self, name: str, shape: Sequence[int] | None, dtypes: Sequence[torch.dtype] = FLOATS) -> Tensor:
        assert shape is not None
        if len(shape) == 1:
            return torch.ones(shape, dtype=torch.bfloat16, device=self._device)
        return normal(self._device, torch.bfloat16, *shape).mul_(shape[-1] ** -0.5)


def random_model(name: str, device: str, format: Any) -> Model:
    config = read_config(Options(CONFIGS[name], name))
    return Loader(config, _RandomTensors(device), torch.device(device), None, format=format).model()


def in_transformers(name: str, device: str) -> Any:
    import transformers

    with torch.device(device):
        config = transformers.AutoConfig.for_model(**CONFIGS[name])
        return transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
