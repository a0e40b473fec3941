"""Runs pretrained models before and after lanefuse.patch: compares their logits and greedy text, and times both."""

import argparse
import statistics
import sys
import time
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import lanefuse


def generate(model: Any, inputs: Any, count: int) -> tuple[list[int], float]:
    """The tokens, and how many were made a second."""
    start = time.perf_counter()
    tokens = model.generate(**inputs, do_sample=False, min_new_tokens=count, max_new_tokens=count, pad_token_id=0)
    return tokens[0].tolist(), count / (time.perf_counter() - start)


def measure(model: Any, inputs: Any, count: int) -> tuple[torch.Tensor, list[int], float]:
    """The prompt's logits, the greedy tokens, and the median rate."""
    with torch.inference_mode():
        runs = [generate(model, inputs, count) for _ in range(4)]
        return model(**inputs).logits, runs[0][0], statistics.median(rate for _, rate in runs[1:])  # One warms up.


def compare(name: str, options: argparse.Namespace) -> bool:
    tokenizer: Any = AutoTokenizer.from_pretrained(name)
    inputs = tokenizer(options.prompt, return_tensors="pt").to(options.device)
    # In half precision the two round at different places, and their greedy texts may part.
    model: Any = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    model.to(options.device)

    theirs, text, rate = measure(model, inputs, options.tokens)
    print(f"{name} on {options.device}: {lanefuse.patch(model, strict=True)}")
    ours, patched_text, patched_rate = measure(model, inputs, options.tokens)
    difference = float(torch.dist(ours, theirs) / theirs.norm())

    print(f"  {tokenizer.decode(patched_text)!r}")
    print(f"  the logits differ by {difference:.1e}")
    print(f"  the greedy text {'is the same' if text == patched_text else 'DIFFERS'}")
    print(f"  tokens a second: {rate:.1f} unpatched, {patched_rate:.1f} patched")
    return difference < 1e-4 and text == patched_text


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    defaults = ["openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"]
    parser.add_argument("models", nargs="*", default=defaults, help="names on the Hugging Face Hub, or folders")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--prompt", default="The three laws of motion say that")
    parser.add_argument("--tokens", type=int, default=32, help="how many to generate")
    options = parser.parse_args()
    if options.tokens < 1 or not options.prompt:
        parser.error("there must be a prompt, and at least one token to generate")
    agreements = [compare(name, options) for name in options.models]
    return 0 if all(agreements) else 1


if __name__ == "__main__":
    sys.exit(main())
