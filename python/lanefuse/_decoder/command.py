"""python -m lanefuse generate: answers a prompt, and prints the speed and a hash of the logits."""

import argparse
import contextlib
import hashlib
import os
import sys
import time
import typing
from collections.abc import Iterator
from typing import Any

import torch

from .._matching import Unit, matching
from .._quantized import Format
from .config import DTYPES
from .decoder import Decoder


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help="a name on the Hugging Face Hub, or a folder")
    parser.add_argument("prompt")
    parser.add_argument("--device", default="cpu", help="cpu, cuda, or one such as cuda:1")
    parser.add_argument("--matching", choices=typing.get_args(Unit), help="the GPU whose bits a CPU is to give")
    parser.add_argument("--dtype", choices=DTYPES, help="by default the checkpoint's")
    parser.add_argument("--quantize", choices=typing.get_args(Format))
    parser.add_argument("--max-new-tokens", type=int, default=128)
    parser.add_argument("--temperature", type=float, default=0.0)
    parser.add_argument("--top-k", type=int, default=0)
    parser.add_argument("--top-p", type=float, default=1.0)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--raw", action="store_true", help="continues the prompt itself, without the chat template")


@contextlib.contextmanager
def _blaming(cause: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # tokenizers raises a bare one, and Jinja its own.
        reasons = " ".join(f"{type(each).__name__}: {each}" for each in (error, error.__context__) if each)
        raise ValueError(f"generate: {cause}. {reasons}") from error


def _prompt_ids(tokenizer: Any, options: argparse.Namespace) -> list[int]:
    if not tokenizer.encode(options.prompt, add_special_tokens=False):  # Without its files, it is made empty.
        raise ValueError(f"generate: {options.model} has no tokenizer.json")
    if not options.raw and not tokenizer.chat_template:
        print(f"{options.model} has no chat template, so the prompt itself is continued.", file=sys.stderr)
    if options.raw or not tokenizer.chat_template:
        return list(tokenizer(options.prompt)["input_ids"])
    chat = [{"role": "user", "content": options.prompt}]
    with _blaming(f"the chat template of {options.model} fails, which --raw leaves out"):
        return list(tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_dict=True)["input_ids"])


def run(options: argparse.Namespace) -> None:
    try:
        from transformers import AutoTokenizer, TextStreamer
    except ModuleNotFoundError as error:
        raise ValueError(f"generate needs transformers for the tokenizer: pip install transformers ({error})") from None

    if not options.prompt.strip():
        raise ValueError("generate: the prompt is empty")
    with _blaming("the prompt is not in the terminal's encoding"):
        options.prompt.encode()
    decoder = Decoder.from_pretrained(
        options.model, device=options.device, dtype=DTYPES.get(options.dtype), quantize=options.quantize
    )
    with _blaming(f"transformers can't read the tokenizer of {options.model}"):
        tokenizer: Any = AutoTokenizer.from_pretrained(os.path.expanduser(options.model))
    prompt = _prompt_ids(tokenizer, options)
    sampling = {name: getattr(options, name) for name in ("temperature", "top_k", "top_p", "seed")}
    tokens = decoder.stream([prompt], options.max_new_tokens, **sampling, keep_logits=True)

    printer, digest = TextStreamer(tokenizer, skip_special_tokens=True), hashlib.sha256()
    seconds = []  # Without the time for printing and hashing.
    with matching(options.matching):
        start = time.perf_counter()
        for token in tokens:
            seconds.append(time.perf_counter() - start)
            assert token.logits is not None
            digest.update(token.logits.cpu().numpy().tobytes())
            printer.put(torch.tensor([token.id]))
            start = time.perf_counter()
    printer.end()
    print()
    if seconds:
        print(f"prompt: {len(prompt)} tokens, {len(prompt) / seconds[0]:.1f} tokens/s")
    if seconds[1:]:
        print(f"answer: {len(seconds)} tokens, {len(seconds[1:]) / sum(seconds[1:]):.1f} tokens/s")
    print(f"logits hash: {digest.hexdigest()[:16]}")
