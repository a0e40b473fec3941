"""The files of a Hugging Face checkpoint, in a folder or on the Hub."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import snapshot_download
from huggingface_hub.errors import HFValidationError
from safetensors import SafetensorError, safe_open
from torch import Tensor
from tqdm.auto import tqdm

from .._arguments import FLOATS
from .._memory import aligned_copy
from .options import Options

CONFIG, GENERATION_CONFIG = "config.json", "generation_config.json"
_INDEX, _SINGLE = "model.safetensors.index.json", "model.safetensors"


class Checkpoint:
    """The weights are not downloaded before tensors() is called, so a model that we refuse costs no time."""

    def __init__(self, name_or_folder: str | os.PathLike[str]) -> None:
        self._name = os.fspath(name_or_folder)
        self._folder = Path(self._name).expanduser()
        self._is_local = self._folder.is_dir()
        self._download([CONFIG, GENERATION_CONFIG, _INDEX])

    def _download(self, files: list[str]) -> None:
        if self._is_local:
            return
        try:
            self._folder = Path(snapshot_download(self._name, allow_patterns=files))
        except (HFValidationError, OSError) as error:
            raise ValueError(f"Decoder: {self._name} is no folder, and the Hub doesn't give it: {error}") from error

    def has(self, file: str) -> bool:
        return (self._folder / file).is_file()

    def _path(self, file: str) -> Path:
        if not self.has(file):
            raise ValueError(f"Decoder: {self._name} has no {file}")
        return self._folder / file

    def _json(self, file: str) -> Any:
        content = self._path(file).read_bytes()
        try:
            return json.loads(content)
        except ValueError as error:
            raise ValueError(f"Decoder: {file} of {self._name} is not valid JSON: {error}") from None

    def options(self, file: str) -> Options:
        return Options(self._json(file), file)

    def _shards(self) -> list[str]:
        if self.has(_SINGLE) or not self.has(_INDEX):  # As in transformers, a single file comes first.
            return [_SINGLE]
        index = self._json(_INDEX)
        files = index.get("weight_map") if isinstance(index, dict) else None
        if not isinstance(files, dict):
            raise ValueError(f"Decoder: {_INDEX} of {self._name} has no weight_map")
        return sorted(set(map(str, files.values())))

    @contextmanager
    def tensors(self, shows_progress: bool) -> Iterator["Tensors"]:
        """All of them must have been taken when the block ends."""
        shards = self._shards()
        self._download(shards)
        paths = [self._path(each) for each in shards]
        size = sum(each.stat().st_size for each in paths)
        with tqdm(desc="Loading weights", total=size, unit="B", unit_scale=True, disable=not shows_progress) as bar:
            tensors = Tensors(paths, bar)
            yield tensors
            tensors.refuse_untaken()
            bar.update(size - bar.n)


def _open(path: Path) -> Any:
    try:
        return safe_open(path, "pt")
    except SafetensorError as error:
        size = path.stat().st_size
        raise ValueError(f"Decoder: {path} is cut short or no safetensors file, at {size} bytes: {error}") from None


class Tensors:
    """Hands out each tensor once, in memory of its own."""

    def __init__(self, paths: Sequence[Path], progress: "tqdm[Any]") -> None:
        self._progress = progress
        self._paths: dict[str, Path] = {}
        for path in paths:
            for name in _open(path).keys():  # noqa: SIM118 - it is no dict.
                if self._paths.setdefault(name, path) != path:
                    raise ValueError(f"Decoder: {name} is both in {self._paths[name].name} and in {path.name}")

    def __contains__(self, name: str) -> bool:
        return name in self._paths

    def take(self, name: str, shape: Sequence[int] | None, dtypes: Sequence[torch.dtype] = FLOATS) -> Tensor:
        if name not in self:
            raise ValueError(f"Decoder: the checkpoint has no tensor {name}")
        # The file is mapped anew for each, or all its pages would stay in memory beside our copies.
        tensor: Tensor = _open(self._paths.pop(name)).get_tensor(name)
        if shape is not None and list(tensor.shape) != list(shape):
            raise ValueError(f"Decoder: {name} must have shape {list(shape)}, but has {list(tensor.shape)}")
        if tensor.dtype not in dtypes:
            raise ValueError(f"Decoder: {name} must be in {' or '.join(map(str, dtypes))}, but is in {tensor.dtype}")
        self._progress.update(tensor.nbytes)
        return aligned_copy(tensor)

    def refuse_untaken(self) -> None:
        # Old checkpoints hold RoPE's frequencies, which follow from the config.
        if names := sorted(name for name in self._paths if not name.endswith("rotary_emb.inv_freq")):
            others = f", and {len(names) - 1} more" if names[1:] else ""
            raise ValueError(f"Decoder: the model of {CONFIG} has no use for the tensor {names[0]}{others}")
