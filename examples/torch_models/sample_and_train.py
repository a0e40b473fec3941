"""Samples answers with the Decoder, and scores them in a patched model that is training, as on-policy learning does.

The two give each token the same log-probability, bit for bit, so the ratio between the policies is exactly 1.
"""

import argparse
import sys
from typing import Any

import torch
from torch import Tensor
from transformers import AutoModelForCausalLM, AutoTokenizer

import lanefuse

QUESTIONS = ["Why is the sky blue?", "Name three rivers in Europe, and say where each begins.", "What is 7 times 6?"]


def scored(model: Any, prompt: list[int], answer: list[int]) -> Tensor:
    """The answer's log-probabilities, in one pass. Like the Decoder, it leaves the logits in float32."""
    ids = torch.tensor([prompt + answer], device=model.device)
    hidden = model.model(ids[:, :-1], use_cache=False).last_hidden_state[0, len(prompt) - 1 :]
    logits = lanefuse.linear(hidden, model.lm_head.weight, out_dtype=torch.float32)
    logits = logits * (1 / getattr(model.config, "logits_scaling", 1))  # Granite has one.
    return lanefuse.log_softmax(logits).gather(1, ids[0, len(prompt) :, None])[:, 0]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    options = parser.parse_args()

    tokenizer: Any = AutoTokenizer.from_pretrained(options.model)
    chats = [[{"role": "user", "content": each}] for each in QUESTIONS]
    prompts = tokenizer.apply_chat_template(chats, add_generation_prompt=True, return_dict=True)["input_ids"]
    decoder = lanefuse.Decoder.from_pretrained(options.model, device=options.device)
    answers = decoder.generate(prompts, 24, temperature=1.0, seed=list(range(len(prompts))))

    model: Any = AutoModelForCausalLM.from_pretrained(options.model, use_kernels=False)  # It needs none from the Hub.
    model.to(options.device).train()
    unpatched = [scored(model, prompt, answer.ids).detach() for prompt, answer in zip(prompts, answers, strict=True)]
    lanefuse.patch(model, strict=True)
    differing = 0
    for prompt, answer, plain in zip(prompts, answers, unpatched, strict=True):
        logprobs = scored(model, prompt, answer.ids)
        (-logprobs.mean()).backward()  # A reward would weigh it.
        counts = [int((each.cpu() != answer.logprobs).sum()) for each in (logprobs, plain)]
        print(repr(tokenizer.decode(answer.ids)))
        print(f"  of {len(answer.ids)} log-probabilities, {counts[0]} differ; {counts[1]} without the patch")
        differing += counts[0]
    print(f"the gradient's norm is {torch.nn.utils.get_total_norm([each.grad for each in model.parameters()]):.3f}")
    return 1 if differing else 0


if __name__ == "__main__":
    sys.exit(main())
