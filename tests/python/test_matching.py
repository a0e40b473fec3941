"""lanefuse.matching. The C++ tests hold its sums to the model."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import lanefuse as lf

# Hopper keeps each small term beside the 1, and Ampere none. The second step leaves what was kept.
HOPPER, AMPERE = 3 * 2**-23, 0


def small_terms(ones):
    # Without the zero, a native sum in four lanes would happen to be Hopper's.
    rows = torch.tensor([[1, 0, *[2**-25] * 14, -1]], dtype=torch.bfloat16)
    return lf.linear(rows, ones)


@pytest.fixture
def ones(cpu):
    return torch.ones(1, 17, dtype=torch.bfloat16)


@pytest.mark.parametrize(
    ("unit", "kept"), [("hopper", HOPPER), ("blackwell", HOPPER), ("ampere", AMPERE), ("ada", AMPERE)]
)
def test_a_unit_is_chosen_by_name(ones, unit, kept):
    with lf.matching(unit):
        assert small_terms(ones).item() == kept


def test_it_nests_ends_and_stays_in_its_thread(ones):
    native = small_terms(ones).item()
    assert native not in (HOPPER, AMPERE)
    with pytest.raises(KeyError), lf.matching("hopper"), ThreadPoolExecutor(1) as pool:
        with lf.matching(None):
            assert small_terms(ones).item() == native
        with pytest.raises(ValueError, match="matching: unit must be 'hopper' or .*, but is 'volta'"):
            lf.matching("volta").__enter__()
        assert pool.submit(small_terms, ones).result().item() == native
        assert small_terms(ones).item() == HOPPER
        raise KeyError
    assert small_terms(ones).item() == native


def test_a_compiled_graph_follows_it(ones):
    compiled = torch.compile(small_terms, fullgraph=True, backend="aot_eager")
    for unit, kept in (("hopper", HOPPER), ("ampere", AMPERE)):
        with lf.matching(unit):
            assert compiled(ones).item() == kept


def test_it_may_be_entered_inside_a_compiled_function(ones):
    @torch.compile(backend="aot_eager")
    def both(ones):
        with lf.matching("hopper"):
            inside = small_terms(ones)
        return inside, small_terms(ones)

    assert [each.item() for each in both(ones)] == [HOPPER, small_terms(ones).item()]
