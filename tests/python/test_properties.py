"""Random calls. Each matches float64, with the bits of a dense call on the CPU, or is refused before it writes."""

import math
import os
import random
import re

import pytest
import torch
from cases import CASES, WITH_INPLACE, WITH_OUT, matching_of, mutating_call
from torch.utils._pytree import tree_leaves, tree_map_only

SEEDS = range(24 * int(os.environ.get("LANEFUSE_TEST_SEEDS", "1")))
ROW_OPS = [name for name in CASES if re.search("rms_norm|layer_norm|softmax|mul|reduce_rows", name)]
ON_LOGITS = [name for name, case in CASES.items() if case.op in ("cross_entropy", "sample")]
OF_ANY_RANK = [*ROW_OPS, *ON_LOGITS, "quantize_fp8", "reduce_columns", "reduce_all"]
SALTED = [*ROW_OPS, "cumsum", "moe_permute_nopad", "reduce_columns"]


def scattered(tensor, draws):
    """The same values in any order of dimensions, with gaps and at any alignment."""
    strides, span = [0] * tensor.dim(), draws.choice([1, 1, 1, 2, 3])
    order = range(tensor.dim() - 1, -1, -1) if draws.random() < 0.6 else draws.sample(range(tensor.dim()), tensor.dim())
    for dim in order:
        strides[dim] = span
        span = span * max(tensor.shape[dim], 1) + draws.choice([0, 0, 3, 8])
    offset = draws.choice([0, 1, 5, 8])
    memory = tensor.new_full((offset + span,), math.nan if tensor.is_floating_point() else 99)
    return memory.as_strided(tensor.shape, strides, offset).copy_(tensor)


def drawn_call(name, device, draws):
    dtype = draws.choice([torch.float32, torch.float16, torch.bfloat16])
    leading = [draws.choice([1, 1, 2, 3]) for _ in range(draws.randint(1, 7))]
    leading[0] = draws.choice([0, 1, 1, 2, 5, 9]) if len(leading) > 2 else draws.randint(0, 40)
    tokens, width = math.prod(leading), 2 * draws.randint(16, 2 ** draws.randint(5, 9))
    if not name.endswith("mul"):
        width += draws.randint(0, 1)
    args, kwargs = CASES[name].arguments(device, dtype, tokens, width)
    if name in SALTED and tokens and draws.random() < 0.5:
        tiny = torch.finfo(dtype).smallest_normal / 4
        for special in draws.choices([math.inf, -math.inf, math.nan, -0.0, tiny, -tiny], k=4):
            args[0][draws.randrange(tokens), draws.randrange(width)] = special
    if name in OF_ANY_RANK:

        def unflattened(each):
            has_rows = name in ON_LOGITS or each.shape == (tokens, width)
            return each.unflatten(0, leading) if has_rows else each

        args, kwargs = tree_map_only(torch.Tensor, unflattened, (args, kwargs))
    return args, kwargs


def same_bits(a, b):
    a, b = a.cpu().double(), b.cpu().double()  # Exact, and it keeps the sign of a zero.
    return bool(((a.view(torch.int64) == b.view(torch.int64)) | (a.isnan() & b.isnan())).all())


@pytest.mark.parametrize("name", CASES)
def test_any_layout_gives_the_right_bits(device, cpu, name):
    case = CASES[name]
    for seed in SEEDS:
        draws = random.Random(f"{name} {seed}")
        dense = drawn_call(name, device, draws)
        args, kwargs = tree_map_only(torch.Tensor, lambda each, draws=draws: scattered(each, draws), dense)
        in_place = name in WITH_OUT + WITH_INPLACE and seed % 3 == 0
        got = mutating_call(name, case, args, kwargs) if in_place else case(*args, **kwargs)
        case.check(got, *dense)
        args, kwargs = tree_map_only(torch.Tensor, torch.Tensor.cpu, dense)
        with matching_of(device):
            assert all(map(same_bits, tree_leaves(got), tree_leaves(case(*args, **kwargs)))), f"seed {seed}"


# rope_table converts its frequencies from any dtype, as sample does its temperatures.
@pytest.mark.parametrize("name", [name for name in CASES if name != "rope_table"])
def test_a_spoiled_argument_is_refused_by_name(device, name):
    case = CASES[name]
    spoilers = [
        lambda tensor: tensor.double(),
        lambda tensor: tensor.to(torch.int8),
        lambda tensor: tensor[(None,) * 9],
        lambda tensor: tensor.to_sparse(),
    ]
    for seed in SEEDS:
        draws = random.Random(f"{name} {seed}")
        args, kwargs = drawn_call(name, device, draws)
        tensors = [*args, *(each for key, each in kwargs.items() if key != "temperature")]
        spoiled, spoil = draws.choice(tensors), draws.choice(spoilers)
        before = args[0].clone()
        wrong = tree_map_only(torch.Tensor, lambda x, one=spoiled, f=spoil: f(x) if x is one else x, (args, kwargs))
        with pytest.raises(ValueError, match=rf"^{case.function.__name__}: \w+ "):
            mutating_call(name, case, *wrong) if name in WITH_OUT + WITH_INPLACE and seed % 2 else case(
                *wrong[0], **wrong[1]
            )
        assert same_bits(args[0], before), f"seed {seed}"
