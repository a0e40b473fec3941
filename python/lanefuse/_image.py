"""Image preprocessing."""

from collections.abc import Sequence

import torch
from torch import Tensor

from . import _ops


def crop_resize_normalize(
    image: Tensor,
    boxes: Tensor | Sequence[Sequence[int]],
    size: tuple[int, int],
    mean: Sequence[float] = (0.0, 0.0, 0.0),
    stddev: Sequence[float] = (1.0, 1.0, 1.0),
    *,
    dtype: torch.dtype = torch.float32,
) -> Tensor:
    """out[n, c] = (box n of channel c, resized bilinearly to size − mean[c]) / stddev[c], as [N, 3, *size].

    The image is uint8 [height, width, 3], with any strides. Each box is the integers (x, y, width, height), in host
    memory. `size` is (height, width). The mean and stddev are in the image's units, 0 to 255.
    """
    if not isinstance(boxes, Tensor):
        boxes = torch.tensor(boxes, device="cpu") if len(boxes) else torch.empty(0, 4, dtype=torch.int64, device="cpu")
    return _ops.crop_resize_normalize(image, boxes, size, mean, stddev, dtype)
