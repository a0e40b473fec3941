"""Whatever watches torch's ops must see ours too."""

import pytest
import torch
from cases import CASES, WITH_INPLACE, WITH_OUT, calls_of, mutating_call
from dispatched import our_ops_in
from torch.fx.experimental.proxy_tensor import make_fx
from torch.overrides import TorchFunctionMode

import lanefuse as lf


class Names(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_function__(self, function, types, args=(), kwargs=None):
        self.seen.append(str(function))
        return function(*args, **(kwargs or {}))


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize(
    "trace",
    [make_fx, lambda f: make_fx(f, pre_dispatch=True), lambda f: make_fx(torch.func.functionalize(f))],
    ids=["make_fx", "pre_dispatch", "functionalize"],
)
def test_a_graph_holds_the_op(device, name, trace):
    for call in calls_of(name):
        example, fresh = CASES[name].arguments(device), CASES[name].arguments(device)
        graph = trace(lambda args, kwargs: call(*args, **kwargs))(*example)  # noqa: B023
        assert f"torch.ops.lanefuse.{CASES[name].op}.default" in graph.code
        CASES[name].check(graph(*fresh), *fresh)


@pytest.mark.parametrize("name", CASES)
def test_the_profiler_and_function_modes_see_the_op(device, name):
    args, kwargs = CASES[name].arguments(device)
    for call in calls_of(name):
        assert our_ops_in(lambda call=call: call(*args, **kwargs)) == [CASES[name].op]
        with Names() as names:
            call(*args, **kwargs)
        assert f"lanefuse.{CASES[name].op}.default" in names.seen


@pytest.mark.parametrize("name", WITH_OUT + WITH_INPLACE)
@pytest.mark.parametrize("way", ["pre_dispatch", "functionalize"])
def test_a_write_is_not_lost(device, name, way):
    case = CASES[name]

    def write(args, kwargs):
        args = [each.clone() for each in args]
        mutating_call(name, case, args, kwargs)
        return args[: 2 if name in WITH_INPLACE else 1]

    traced = make_fx(write, pre_dispatch=True) if way == "pre_dispatch" else make_fx(torch.func.functionalize(write))
    fresh = case.arguments(device)
    case.check(traced(*case.arguments(device))(*fresh), *fresh)


def test_functionalize_sees_an_earlier_write_through_a_view(device):
    def doubled_sums(x):
        y = x.clone()
        first = y[0]
        y.mul_(2)
        return lf.cumsum(first)

    assert torch.func.functionalize(doubled_sums)(torch.ones(2, 3, device=device)).tolist() == [2, 4, 6]


def test_symbolic_tracing_records_the_op(device):
    graph = torch.fx.symbolic_trace(lambda x: lf.cumsum(lf.softmax(x)))
    assert graph(torch.ones(4, device=device)).tolist() == [0.25, 0.5, 0.75, 1]


def test_a_default_device_does_not_move_the_result(device):
    x = torch.ones(4, device=device)
    with torch.device("meta"):
        assert lf.softmax(x).tolist() == [0.25] * 4
