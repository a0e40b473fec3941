"""A model's perplexity on Python's language reference, with its layers' weights in each format. Prints CSV."""

import argparse
import functools
import platform
import sys
from pydoc_data.topics import topics
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import lanefuse

WINDOW = 1024
SETTINGS: dict[str, tuple[Any, int, bool]] = {  # The format, the group, and whether the input is quantised.
    "bf16": (None, 0, False),
    "fp8_row": ("fp8_row", 32, False),
    "fp8_block": ("fp8_block", 32, False),
    "fp8_block, with quantize_input": ("fp8_block", 32, True),
    "int4, groups of 32": ("int4", 32, False),
    "int4, groups of 64": ("int4", 64, False),
    "mxfp4": ("mxfp4", 32, False),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--windows", type=int, default=8, help=f"how many runs of {WINDOW} tokens are scored")
    options = parser.parse_args()
    model: Any = AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.bfloat16)
    text = "\n".join(topics[name] for name in sorted(topics))
    tokens = AutoTokenizer.from_pretrained(options.model)(text, return_tensors="pt", verbose=False).input_ids[0]
    windows = tokens.split(WINDOW)[: options.windows]
    linears = [module for module in model.model.layers.modules() if isinstance(module, torch.nn.Linear)]
    print(f"the text is that of Python {platform.python_version()}", file=sys.stderr)
    print("workload,bits,perplexity")
    for name, (format, group, quantize_input) in SETTINGS.items():
        weights = [lanefuse.quantize(one.weight, format, group) if format else one.weight for one in linears]
        for one, weight in zip(linears, weights, strict=True):
            product = functools.partial(lanefuse.linear, weight=weight, bias=one.bias, quantize_input=quantize_input)
            one.forward = product  # type: ignore[method-assign]
        losses = torch.stack([model(window[None], labels=window[None]).loss for window in windows])
        bits = 8 * sum(weight.nbytes for weight in weights) / sum(one.weight.numel() for one in linears)
        print(f'"{name}",{bits:.2f},{losses.mean().exp():.3f}', flush=True)


if __name__ == "__main__":
    with torch.no_grad():
        main()
