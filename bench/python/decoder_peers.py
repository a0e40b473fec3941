"""Other ways to run a language model. Each gives a function that fills a fresh cache, and one for a step after it."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch
from random_models import in_transformers
from torch import Tensor

import lanefuse
from lanefuse._decoder.model import Mlp, Model


class Runner(NamedTuple):
    prefill: Callable[[Tensor], object]
    """Takes ids [B, T] on the CPU. Like the next, it waits for each sequence's greedy token."""
    step: Callable[[], object]


def transformers_model(name: str, device: str, is_patched: bool) -> Runner:
    model = in_transformers(name, device).eval()
    if is_patched:
        lanefuse.patch(model, strict=True)
    state: dict[str, Any] = {}

    def step() -> object:
        output = model(**state, logits_to_keep=1)
        state.update(input_ids=output.logits.argmax(-1), past_key_values=output.past_key_values)
        return state["input_ids"].tolist()

    def prefill(ids: Tensor) -> object:
        state.update(input_ids=ids.to(device), past_key_values=None)
        return step()

    return Runner(prefill, step)


def _write_gguf(path: Path, model: Model, format: str | None) -> None:
    """Q4_0 stands for int4 and Q8_0 for fp8. As in ours, the embedding and the head stay in bf16."""
    import gguf

    config, kinds, file = model.config, gguf.GGMLQuantizationType, gguf.GGUFWriter(path, "llama")
    file.add_tokenizer_model("no_vocab")
    file.add_vocab_size(config.vocabulary)
    file.add_context_length(config.rope.context)
    file.add_embedding_length(config.hidden_size)
    file.add_block_count(len(model.layers))
    file.add_feed_forward_length(config.mlp_width)
    file.add_head_count(config.heads)
    file.add_head_count_kv(config.kv_heads)
    file.add_layer_norm_rms_eps(config.eps)

    def add(name: str, weight: Any, kind: Any = kinds.BF16) -> None:
        codes = weight.view(torch.uint8).numpy() if kind == kinds.BF16 else gguf.quantize(weight.float().numpy(), kind)
        file.add_tensor(f"{name}.weight", codes, raw_dtype=kind)

    add("token_embd", model.embedding)
    add("output_norm", model.norm, kinds.F32)
    if model.head is not model.embedding:
        add("output", model.head)
    widths = [each * config.head_size for each in (config.heads, config.kv_heads, config.kv_heads)]
    for index, layer in enumerate(model.layers):
        assert isinstance(layer.mlp, Mlp)
        products = (layer.qkv.weight, layer.out.weight, layer.mlp.gate_up.weight, layer.mlp.down.weight)
        qkv, out, gate_up, down = (w if isinstance(w, Tensor) else w.dequantize(torch.bfloat16) for w in products)
        names = ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down")
        for name, weight in zip(names, (*qkv.split(widths), out, *gate_up.chunk(2), down), strict=True):
            add(f"blk.{index}.{name}", weight, {None: kinds.BF16, "int4": kinds.Q4_0, "fp8_row": kinds.Q8_0}[format])
        add(f"blk.{index}.attn_norm", layer.attention_norm, kinds.F32)
        add(f"blk.{index}.ffn_norm", layer.mlp_norm, kinds.F32)
    file.write_header_to_file()
    file.write_kv_data_to_file()
    file.write_tensors_to_file()
    file.close()


def llama_cpp(model: Model, format: str | None, sequences: int, tokens: int) -> Runner:
    """The same weights, with its default settings. It needs llama-cpp-python, built for this CPU, and gguf."""
    import llama_cpp as llama
    import numpy

    llama.set_verbose(False)
    llama.llama_backend_init()
    with tempfile.TemporaryDirectory() as folder:
        _write_gguf(path := Path(folder, "model.gguf"), model, format)
        loaded = llama.llama_model_load_from_file(bytes(path), llama.llama_model_default_params())
    options = llama.llama_context_default_params()
    options.n_threads = options.n_threads_batch = torch.get_num_threads()
    options.n_seq_max, options.n_ctx = sequences, sequences * tokens
    options.n_batch = options.n_ctx
    context, batch = llama.llama_init_from_model(loaded, options), llama.llama_batch_init(options.n_ctx, 0, 1)
    state: dict[str, Any] = {}

    def step() -> object:
        rows, start = state["ids"], state["cached"]
        length = len(rows[0])
        batch.n_tokens = len(rows) * length
        for at in range(batch.n_tokens):
            sequence, place = divmod(at, length)
            batch.token[at], batch.pos[at], batch.logits[at] = rows[sequence][place], start + place, place == length - 1
            batch.n_seq_id[at], batch.seq_id[at][0] = 1, sequence
        if status := llama.llama_decode(context, batch):
            raise RuntimeError(f"llama_decode gives {status}")
        logits = numpy.ctypeslib.as_array(llama.llama_get_logits(context), (len(rows), model.config.vocabulary))
        state.update(ids=logits.argmax(1)[:, None].tolist(), cached=start + length)
        return state["ids"]

    def prefill(ids: Tensor) -> object:
        llama.llama_memory_clear(llama.llama_get_memory(context), False)
        state.update(ids=ids.tolist(), cached=0)
        return step()

    return Runner(prefill, step)
