import os

import pytest
import torch

import lanefuse


def usable(backend):
    if lanefuse.backends().get(backend) is None or (backend == "cuda" and not torch.cuda.is_available()):
        if backend == "cuda" and os.environ.get("LANEFUSE_REQUIRE_GPU") == "1":
            pytest.fail("LANEFUSE_REQUIRE_GPU=1, but there is no GPU that both lanefuse and torch can use")
        pytest.skip(f"the {backend} backend can't run here")
    return backend


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    return usable(request.param)


@pytest.fixture(params=["cpu"])
def cpu():
    return usable("cpu")


@pytest.fixture(params=["cuda"])
def gpu():
    return usable("cuda")


def pytest_runtest_setup(item):
    if item.get_closest_marker("full") and os.environ.get("LANEFUSE_TEST_FULL") != "1":
        pytest.skip("it is long: set LANEFUSE_TEST_FULL=1, as ./dev test --full does")


@pytest.fixture(autouse=True, scope="session")
def _own_kernel_cache(tmp_path_factory):
    os.environ.setdefault("LANEFUSE_CACHE_DIR", str(tmp_path_factory.mktemp("kernels")))


@pytest.fixture(autouse=True)
def _fresh_state():
    torch.manual_seed(0)
    torch.compiler.reset()


@pytest.fixture
def no_grad():
    with torch.no_grad():
        yield
