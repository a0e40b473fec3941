"""An Operation of our own as a torch op. Run this file to check it on each device."""

import torch

import lanefuse

# After lanefuse, so that it shares torch's OpenMP runtime.
import my_kernels  # isort: skip


@lanefuse.torch_op("my_ops::soft_cap", my_kernels.soft_cap)
def soft_cap(kernel: lanefuse.Kernel, x: torch.Tensor, cap: float = 30.0) -> torch.Tensor:
    """cap · tanh(x / cap), from bfloat16 to float32."""
    y = x.new_empty(x.shape, dtype=torch.float32)
    kernel(x, cap, y)
    return y


@soft_cap.register_backward
def _(grad: torch.Tensor, output: torch.Tensor, cap: float) -> torch.Tensor:
    return grad * (1 - (output / cap) ** 2)


def check(device: str) -> None:
    x = torch.randn(33, 100, device=device, dtype=torch.bfloat16) * 40
    torch.testing.assert_close(soft_cap(x), 30 * torch.tanh(x.float() / 30))
    compiled = torch.compile(lambda x: soft_cap(x.T, cap=5.0), fullgraph=True)
    torch.testing.assert_close(compiled(x), 5 * torch.tanh(x.T.float() / 5))
    (slope,) = torch.autograd.grad(soft_cap(x.requires_grad_()).sum(), x)
    torch.testing.assert_close(slope, (torch.cosh(x.float() / 30) ** -2).bfloat16())
    torch.library.opcheck(torch.ops.my_ops.soft_cap.default, (x,))
    try:
        soft_cap(x.half())
    except ValueError as error:
        print(f"{device}: passed, and a wrong call says: {error}")
    else:
        raise SystemExit("a wrong dtype was taken")


if __name__ == "__main__":
    for backend, hardware in lanefuse.backends().items():
        if hardware and (backend == "cpu" or torch.cuda.is_available()):
            check(backend)
        else:
            print(f"{backend}: skipped, as it can't run here")
