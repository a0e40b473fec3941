"""Decoder's results and its generation. test_decoder_loading.py has the checkpoints."""

import copy
import functools
import hashlib
import math
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from tiny_checkpoints import FAMILIES, edit_tensors, prompts_of, reference_logits, save_tiny, worst_row
from torch.utils._python_dispatch import TorchDispatchMode
from transformers import AutoTokenizer

import lanefuse as lf
from lanefuse.__main__ import main
from lanefuse._decoder import steps

ROOT = Path(__file__).parents[2]
SMOL, GRANITE = "HuggingFaceTB/SmolLM2-135M-Instruct", "ibm-granite/granite-3.1-1b-a400m-instruct"
SAMPLED = dict(temperature=0.9, top_k=50, top_p=0.9)
(PROMPT,) = prompts_of(5)


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return functools.cache(lambda family: save_tiny(family, tmp_path_factory.mktemp(family)))


@pytest.fixture
def llama(tiny, device):
    return lf.Decoder.from_pretrained(tiny("llama"), device=device)


def pairs(results):
    return [(each.ids, each.logprobs.tolist()) for each in results]


@pytest.mark.parametrize("family", FAMILIES)
def test_logits_are_those_of_transformers(tiny, device, family):
    ids = torch.tensor(prompts_of(150, 150))
    logits = lf.Decoder.from_pretrained(tiny(family), device=device, dtype=torch.float32).logits(ids)
    assert (logits.dtype, logits.device.type) == (torch.float32, device)
    assert worst_row(logits, reference_logits(tiny(family), ids)) < 2e-4


@pytest.mark.parametrize("name", [SMOL, pytest.param(GRANITE, marks=pytest.mark.full)])
def test_a_published_model_is_that_of_transformers(cpu, name):
    text = " ".join((ROOT / "LICENSE").read_text("utf-8").split()[:60])
    ids = AutoTokenizer.from_pretrained(name)(text, return_tensors="pt").input_ids
    assert (
        worst_row(lf.Decoder.from_pretrained(name, dtype=torch.float32).logits(ids), reference_logits(name, ids)) < 2e-4
    )


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32], ids=str)
@pytest.mark.parametrize("family", FAMILIES)
def test_logits_depend_on_the_sequence_alone(tiny, device, family, dtype):
    """Lengths on each side of a page and of a segment; in one pass alone, and in a batch in chunks and in decoding."""
    load = functools.partial(lf.Decoder.from_pretrained, tiny(family), device=device, dtype=dtype)
    prompts, whole, cut = prompts_of(1, 126, 509, 2, 128, 37), load(chunk=1024), load(chunk=50, max_batch=5)
    tokens = list(cut.stream(prompts, 6, **SAMPLED, seed=range(6), keep_logits=True))
    for index, prompt in enumerate(prompts):
        own = [each for each in tokens if each.prompt == index]
        ids = torch.tensor([prompt + [each.id for each in own[:-1]]])
        logits = whole.logits(ids)
        assert torch.equal(torch.stack([each.logits for each in own]), logits[0, -6:])
        assert torch.equal(cut.logits(torch.cat([ids.flip(1), ids]))[1:], logits)
        assert [each.logprob for each in own] == [lf.log_softmax(each.logits)[each.id].item() for each in own]
        assert whole.generate([prompt], 6, **SAMPLED, seed=index)[0].ids == [each.id for each in own]


@pytest.mark.parametrize("family", ["llama", "gpt_oss"])
def test_the_spare_rows_of_a_gpu_change_nothing(tiny, cpu, family, monkeypatch):
    on_gpu = functools.partial(steps.spare_rows, device=torch.device("cuda"))
    assert [each + on_gpu(each) for each in (1, 2, 3, 5, 8, 9, 17)] == [1, 2, 4, 8, 8, 16, 24]
    prompts = prompts_of(1, 1, 1, 127, 3)
    plain = lf.Decoder.from_pretrained(tiny(family)).generate(prompts, 4, **SAMPLED)
    monkeypatch.setattr(steps, "spare_rows", lambda count, _: on_gpu(count))
    assert pairs(lf.Decoder.from_pretrained(tiny(family), chunk=3).generate(prompts, 4, **SAMPLED)) == pairs(plain)


def expect_recorded(name, digest, device):
    if device == "cuda" and torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("the hashes are those of an H100 or an H200")
    if path := os.environ.get("LANEFUSE_RECORD_DECODER_TO"):
        with open(path, "a", encoding="utf-8") as file:
            print(name, digest, file=file)
    else:
        assert f"{name} {digest}" in (ROOT / "tests/recorded_logits.txt").read_text("utf-8").splitlines()


@pytest.mark.parametrize(
    ("family", "format"),
    [*((each, None) for each in FAMILIES), ("llama", "int4"), ("qwen3_moe", "fp8_block"), ("gpt_oss", "mxfp4")],
)
def test_the_recorded_logits_of_a_tiny_model(tiny, device, family, format):
    decoder, digest = lf.Decoder.from_pretrained(tiny(family), device=device, quantize=format), hashlib.sha256()
    with lf.matching("hopper"):
        tokens = list(decoder.stream(prompts_of(5, 515, 130), 4, **SAMPLED, keep_logits=True))
    for token in sorted(tokens, key=lambda each: each.prompt):
        digest.update(token.logits.cpu().numpy().tobytes())
    expect_recorded(f"{family}.{format or 'bf16'}", digest.hexdigest()[:16], device)


def run_command(*arguments):
    command = [sys.executable, "-m", "lanefuse", "generate", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=900)


def test_the_recorded_logits_of_the_readmes_command(device):
    line = re.search(r"^python -m lanefuse generate (.*)", (ROOT / "README.md").read_text("utf-8"), re.MULTILINE)
    done = run_command(*shlex.split(line[1], comments=True), "--device", device)
    assert done.returncode == 0, done.stderr
    assert "sunlight" in done.stdout and "tokens/s" in done.stdout and "Loading weights: 100%" in done.stderr
    expect_recorded("SmolLM2-135M-Instruct", re.search(r"logits hash: (\w+)", done.stdout)[1], device)


def test_the_command_names_what_is_missing(tiny, cpu):
    done = run_command(str(tiny("llama")), "Hello")
    assert done.returncode == 1 and "tokenizer" in done.stderr and "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("file", "content", "prompt", "message"),
    [
        ("tokenizer.json", '{"version": ', "Hi", "can't read the tokenizer of .*JSONDecodeError"),
        ("tokenizer_config.json", "\ufeff{}", "Hi", "can't read the tokenizer of .*BOM"),
        ("chat_template.jinja", "{% for %}", "Hi", "the chat template of .* fails, which --raw leaves out"),
        ("chat_template.jinja", "", "caf\udce9", "the prompt is not in the terminal's encoding"),
    ],
)
def test_the_command_names_what_it_cannot_read(cpu, tmp_path, monkeypatch, capsys, file, content, prompt, message):
    AutoTokenizer.from_pretrained(SMOL).save_pretrained(tmp_path)
    save_tiny("llama", tmp_path)
    (tmp_path / file).write_text(content, "utf-8")
    monkeypatch.setattr(sys, "argv", ["lanefuse", "generate", str(tmp_path), prompt])
    assert main() == 1
    assert re.search(message, capsys.readouterr().err)


def test_results_compare_by_their_ids_and_bits(llama):
    prompts = prompts_of(3, 9)
    drawn = llama.generate(prompts, 4, temperature=1.0, seed=3)
    assert drawn == llama.generate(prompts, 4, temperature=1.0, seed=torch.tensor(3))
    assert drawn[0] != lf.Generation(drawn[0].ids, drawn[0].logprobs + 1)
    with pytest.raises(ValueError, match=r"call Decoder\.from_pretrained"):
        lf.Decoder("a name")


def test_greedy_tokens_are_the_best_and_stop_tokens_end_a_sequence(llama):
    prompts = prompts_of(3, 9, 4)
    free = llama.generate(prompts, 12)
    for prompt, result in zip(prompts, free, strict=True):
        assert llama.logits(torch.tensor([prompt + result.ids]))[0, -13:-1].argmax(-1).tolist() == result.ids
        assert (result.logprobs.dtype, result.logprobs.shape) == (torch.float32, (12,))
        assert not result.logprobs.is_inference()
    stops = [free[0].ids[0], free[1].ids[5]]
    lengths = [next((at + 1 for at, id in enumerate(each.ids) if id in stops), 12) for each in free]
    cut = [(ids[:length], logprobs[:length]) for (ids, logprobs), length in zip(pairs(free), lengths, strict=True)]
    assert pairs(llama.generate(prompts, 12, stop_ids=stops)) == cut
    assert sorted(each.prompt for each in llama.stream(prompts, 12, stop_ids=stops) if each.is_last) == [0, 1, 2]


@pytest.mark.parametrize("limits", [dict(max_batch=3), dict(chunk=2), dict(cache_tokens=256)], ids=str)
def test_sequences_that_stop_make_room_for_others(tiny, llama, device, limits):
    """A GPU has by then queued their next step."""
    prompts, options = prompts_of(1, 9, 1, 4, 2, 1, 7), SAMPLED | dict(stop_ids=range(0, 203, 5))
    alone = [llama.generate([each], 12, **options)[0] for each in prompts]
    assert len({len(each.ids) for each in alone}) > 3
    limited = lf.Decoder.from_pretrained(tiny("llama"), device=device, **limits)
    assert pairs(limited.generate(prompts, 12, **options)) == pairs(alone)


def test_draws_follow_the_seed_and_the_position(llama):
    (prompt,) = prompts_of(4)
    first, same, other, wrapped = llama.generate([prompt] * 4, 16, **SAMPLED, seed=[-1, -1, 8, 2**64 - 1])
    assert first.ids == same.ids == wrapped.ids != other.ids
    assert llama.generate([prompt + first.ids[:7]], 9, **SAMPLED, seed=-1)[0].ids == first.ids[7:]
    logits = llama.logits(torch.tensor([prompt + first.ids]))[0, 3:-1]
    assert lf.sample(logits, -1, torch.arange(4, 20, device=llama.device), **SAMPLED).tolist() == first.ids


def test_sequences_wait_for_a_small_cache(tiny, llama, device):
    prompts = prompts_of(200, 100, 250, 3, 120)
    small = lf.Decoder.from_pretrained(tiny("llama"), device=device, cache_tokens=300)
    assert pairs(small.generate(prompts, 10)) == pairs(llama.generate(prompts, 10))
    with pytest.raises(
        ValueError, match=r"prompts\[2\] has 250 tokens and max_new_tokens is 51, .* cache_tokens of 300"
    ):
        small.generate(prompts, 51)


def test_calls_may_overlap_or_be_abandoned(llama):
    prompts = prompts_of(5, 7, 9)
    alone = [llama.generate([each], 8)[0].ids for each in prompts]
    with torch.inference_mode():
        next(llama.stream(prompts, 200))
    by_turns = zip(*(llama.stream([each], 8) for each in prompts), strict=True)
    assert [[token.id for token in each] for each in zip(*by_turns, strict=True)] == alone
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda each: llama.generate([each], 8)[0].ids, prompts * 4)) == alone * 4
    assert prompts == prompts_of(5, 7, 9)
    assert copy.deepcopy(llama).generate(prompts[:1], 8)[0].ids == alone[0]


def test_a_replayed_step_follows_the_matching(tiny, cpu):
    used, fresh = (lf.Decoder.from_pretrained(tiny("llama")) for _ in range(2))
    native = pairs(used.generate([[1]], 6))
    with lf.matching("ampere"):
        assert pairs(used.generate([[1]], 6)) == pairs(fresh.generate([[1]], 6)) != native


def test_torchs_defaults_play_no_part(tiny, llama, device):
    expected = pairs(llama.generate([PROMPT], 3))
    torch.set_default_dtype(torch.float64)
    try:
        with torch.device("meta"), torch.autocast(device):
            assert pairs(lf.Decoder.from_pretrained(tiny("llama"), device=device).generate([PROMPT], 3)) == expected
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize("family", FAMILIES)
def test_torch_does_no_arithmetic(tiny, device, family):
    class Watcher(TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            result = op(*args, **(kwargs or {}))
            if op.namespace == "aten" and not op.is_view and getattr(result, "is_floating_point", bool)():
                seen.add(op.overloadpacket.__name__)
            return result

    decoder, seen = lf.Decoder.from_pretrained(tiny(family), device=device), set()
    with Watcher():
        decoder.generate(prompts_of(3, 2), 1, **SAMPLED)
        decoder.logits(torch.tensor([PROMPT]))
    assert "gather" in seen and seen <= {"gather", "empty", "new_empty", "ones", "copy_", "_to_copy", "detach_"}


def test_a_step_is_one_graph(tiny, gpu):
    tokens = lf.Decoder.from_pretrained(tiny("qwen3_moe"), device=gpu).stream(prompts_of(5, 9, 2), 8)
    assert len([next(tokens) for _ in range(6)]) == 6
    with torch.profiler.profile() as profile:
        assert len(list(tokens)) == 18
    names = [each.name for each in profile.events()]
    assert names.count("cudaGraphLaunch") == 5  # One more was under way already.
    assert not any("lanefuse::linear" in each for each in names)


def test_a_stream_may_go_on_in_another_cuda_stream(tiny, gpu):
    decoder, prompts = lf.Decoder.from_pretrained(tiny("llama"), device=gpu), prompts_of(5)
    tokens, ids = decoder.stream(prompts, 24), []
    for _ in range(24):
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(len(ids) % 2 * 10**6)
            ids.append(next(tokens).id)
    assert ids == decoder.generate(prompts, 24)[0].ids


def test_nothing_gives_nothing(llama):
    assert llama.generate([], 5) == []
    assert pairs(llama.generate([[1]], 0)) == [([], [])]
    assert llama.logits(torch.zeros(0, 4, dtype=torch.int64)).shape == (0, 4, 203)


def test_prompts_may_be_tensors_or_arrays(llama):
    expected, ids = pairs(llama.generate([PROMPT], 2)), torch.tensor(PROMPT)
    for prompts in (ids[None], [ids], [ids.numpy()], [list(ids)], [list(ids.numpy())], iter([tuple(PROMPT)])):
        assert pairs(llama.generate(prompts, 2)) == expected


def test_logits_of_nan_give_no_token(tmp_path, device):
    edit_tensors(save_tiny("llama", tmp_path), lambda all: all["model.embed_tokens.weight"][7].fill_(math.nan))
    decoder = lf.Decoder.from_pretrained(tmp_path, device=device)
    with pytest.raises(FloatingPointError, match=r"prompts\[1\] are NaN after 2 tokens"):
        decoder.generate([[1], [7, 1]], 1)
    assert decoder.generate([[1]], 1)[0].logprobs.isfinite().all()


@pytest.mark.parametrize(
    ("prompts", "options", "message"),
    [
        ([[1], []], {}, r"prompts\[1\] is empty"),
        ([[1, 203]], {}, r"prompts\[0\]\[1\], an id in the vocabulary, must be an integer from 0 to 202, but is 203"),
        ([[-1]], {}, "from 0 to 202, but is -1"),
        ([[1.0]], {}, "from 0 to 202, but is 1.0"),
        ([1, 2], {}, r"prompts\[0\] must be a list of token ids, but is 1"),
        (["Hi"], {}, r"prompts\[0\] must be a list of token ids, but is 'Hi'"),
        ([[1]], dict(max_new_tokens=32768), "1 tokens and max_new_tokens is 32768, .* the model's context of 32768"),
        ([[1]], dict(max_new_tokens=-1), "max_new_tokens must be an integer of 0 or more, but is -1"),
        ([[1]], dict(temperature=math.nan), "temperature must be a number from 0 to .*, but is nan"),
        ([[1]], dict(top_k=0.5), "top_k must be an integer of 0 or more, but is 0.5"),
        ([[1]], dict(top_p=1.5), "top_p must be a number from 0 to 1, but is 1.5"),
        ([[1]], dict(seed=[1, 2]), "seed must have one for each of the 1 prompts, but has 2"),
        ([[1]], dict(seed=0.5), "seed must be an integer"),
        ([[1]], dict(stop_ids=[500]), r"stop_ids\[0\].* but is 500"),
    ],
)
def test_a_wrong_call_is_refused_at_once(llama, prompts, options, message):
    for op in ("generate", "stream"):
        with pytest.raises(ValueError, match=f"Decoder.{op}: .*{message}"):
            getattr(llama, op)(prompts, **dict(max_new_tokens=1) | options)


@pytest.mark.parametrize(
    ("ids", "message"),
    [
        (torch.tensor([1, 2]), r"ids must be an int64 tensor of shape \[B, T\], but is torch.int64 \[2\]"),
        (torch.ones(1, 2), r"but is torch.float32 \[1, 2\]"),
        (torch.tensor([[0], [203]]), r"ids\[1\]\[0\].* but is 203"),
        (torch.zeros(1, 0, dtype=torch.int64), r"ids\[0\] is empty"),
        (torch.zeros(1, 32769, dtype=torch.int64), "has 32769 tokens, too long for the model's context of 32768"),
    ],
)
def test_wrong_ids_are_refused(llama, ids, message):
    with pytest.raises(ValueError, match=f"Decoder.logits: .*{message}"):
        llama.logits(ids.to(llama.device))
