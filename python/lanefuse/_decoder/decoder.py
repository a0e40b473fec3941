"""The Decoder: its calls, and the loop that generates."""

import contextlib
import dataclasses
import os
import typing
from collections import abc
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch import Tensor

from .._quantized import Format
from . import arguments
from .config import DTYPES, read_config
from .model import Model
from .schedule import Sequence, Span, pages_for, schedule
from .steps import Drawn, Sampling, Steps

Prompts = Iterable[abc.Sequence[int] | Tensor]
_LEAST_DEFAULT_CACHE = 65536


@dataclasses.dataclass(frozen=True)
class Token:
    """One new token of a stream."""

    prompt: int
    """The index of the prompt that it continues."""
    id: int
    logprob: float
    """log_softmax of the logits at the id, before the temperature and the filters."""
    is_last: bool
    logits: Tensor | None = dataclasses.field(default=None, compare=False)
    """float32 [vocabulary], on the model's device, with `keep_logits`. Equality of tokens leaves them out."""


@dataclasses.dataclass(frozen=True)
class Generation:
    """What came after one prompt, with the stop token if there was one."""

    ids: list[int]
    logprobs: Tensor
    """float32, on the CPU: log_softmax of the logits at each id, before the temperature and the filters."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Generation) and self.ids == other.ids and torch.equal(self.logprobs, other.logprobs)


class Decoder:
    """A language model whose logits depend on nothing but the sequence: not on the batch, the chunks or the device.

    A CPU gives a GPU's bits inside lanefuse.matching(). Threads may share a Decoder; each call has a cache of its own.
    """

    def __init__(
        self, model: Model, stop_ids: Iterable[int] = (), max_batch: int = 64, chunk: int = 0, cache_tokens: int = 0
    ) -> None:
        """For the library's own use: call from_pretrained."""
        if not isinstance(model, Model):
            raise ValueError(
                f"Decoder: call Decoder.from_pretrained(name_or_folder), not Decoder({type(model).__name__})"
            )
        self._model = model
        self._max_batch = max_batch
        self._chunk = chunk or (4096 if self.device.type == "cuda" else 512)
        self._cache_tokens = cache_tokens or max(self.context_length, _LEAST_DEFAULT_CACHE)
        self._idle: list[Steps] = []
        self.stop_ids = tuple(each for each in stop_ids if 0 <= each < self.vocabulary)
        """The checkpoint's end-of-sequence tokens."""

    @classmethod
    def from_pretrained(
        cls,
        name_or_folder: str | os.PathLike[str],
        *,
        device: torch.device | str | int = "cpu",
        dtype: torch.dtype | None = None,
        quantize: Format | None = None,
        max_batch: int = 64,
        chunk: int | None = None,
        cache_tokens: int | None = None,
        progress: bool = True,
    ) -> "Decoder":
        """Reads a Hugging Face checkpoint of Llama, Qwen2, Qwen3, Qwen3-MoE, Granite MoE or gpt-oss.

        Args:
            dtype: of the weights and activations; by default the checkpoint's.
            quantize: rounds the layers' weights to this format as they load. The embedding, the head and routers stay.
            max_batch: the most sequences that run at once. Further ones wait.
            chunk: the most tokens in a step; by default 4096 on a GPU and 512 on a CPU.
            cache_tokens: the most that the cache may grow to; by default the context length, but at least 65536.
            progress: shows a bar on stderr.
        """
        # They bring in huggingface_hub and safetensors, which nothing else needs.
        from .checkpoint import CONFIG, GENERATION_CONFIG, Checkpoint
        from .packed import read_quantization
        from .weights import Loader

        op = "from_pretrained"
        if not isinstance(name_or_folder, (str, os.PathLike)):
            arguments.refuse(op, "name_or_folder", "a name on the Hub or a path", name_or_folder)
        device = arguments.usable_device(op, device)
        if dtype not in (None, *DTYPES.values()):
            arguments.refuse(op, "dtype", " or ".join(map(str, DTYPES.values())), dtype)
        if quantize not in (None, *typing.get_args(Format)):
            arguments.refuse(op, "quantize", " or ".join(map(repr, typing.get_args(Format))), quantize)
        given = {"max_batch": max_batch, "chunk": chunk, "cache_tokens": cache_tokens}
        limits = {name: arguments.integer(op, name, each, 1, 2**30) for name, each in given.items() if each is not None}

        checkpoint = Checkpoint(name_or_folder)
        options = checkpoint.options(CONFIG)
        unpack = read_quantization(options)
        if unpack and quantize:
            arguments.refuse(op, "quantize", "None for a checkpoint that is quantised already", quantize)
        config = read_config(options)
        generation = checkpoint.options(GENERATION_CONFIG) if checkpoint.has(GENERATION_CONFIG) else options
        stop_ids = generation.integers("eos_token_id") or options.integers("eos_token_id")
        with checkpoint.tensors(progress) as tensors:
            model = Loader(config, tensors, device, dtype or config.dtype, unpack, quantize).model()
        return cls(model, stop_ids, **limits)

    @property
    def device(self) -> torch.device:
        return self._model.embedding.device

    @property
    def dtype(self) -> torch.dtype:
        return self._model.embedding.dtype

    @property
    def vocabulary(self) -> int:
        return self._model.config.vocabulary

    @property
    def context_length(self) -> int:
        """The most tokens that a sequence may have, with its new ones."""
        return self._model.config.rope.context

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_idle": []}

    def __repr__(self) -> str:
        return f"Decoder(layers={len(self._model.layers)}, dtype={self.dtype}, device='{self.device}')"

    def logits(self, ids: Tensor) -> Tensor:
        """float32 [B, T, vocabulary] on the model's device, for int64 ids [B, T] on any."""
        if not isinstance(ids, Tensor) or ids.dim() != 2 or ids.dtype not in (torch.int64, torch.int32):
            found = f"{ids.dtype} {list(ids.shape)}" if isinstance(ids, Tensor) else type(ids).__name__
            raise ValueError(f"Decoder.logits: ids must be an int64 tensor of shape [B, T], but is {found}")
        sequences = self._sequences("logits", "ids", ids, 0)
        logits = torch.empty(*ids.shape, self.vocabulary, dtype=torch.float32, device=self.device)
        with self._steps_for(sequences) as steps:
            for spans in schedule(sequences, steps.pages, self._max_batch, self._chunk):
                parts = steps.logits(spans).split([stop - start for _, start, stop in spans])
                for (sequence, start, stop), part in zip(spans, parts, strict=True):
                    logits[sequence.index, start:stop] = part
        return logits

    def generate(
        self,
        prompts: Prompts,
        max_new_tokens: int,
        *,
        temperature: float = 0.0,
        top_k: int = 0,
        top_p: float = 1.0,
        seed: int | abc.Sequence[int] = 0,
        stop_ids: Iterable[int] | None = None,
    ) -> list[Generation]:
        """Continues each list of ids, just as it would alone.

        Args:
            temperature: 0 takes the greatest logit. It and the next two are those of lanefuse.sample.
            seed: one for all prompts, so that equal prompts get equal tokens, or a list with one for each.
            stop_ids: a sequence ends after any of these; by default the checkpoint's.
        """
        prompts = arguments.listed("generate", "prompts", prompts, "lists of token ids")
        tokens: list[list[Token]] = [[] for _ in prompts]
        for token in self._start("generate", prompts, max_new_tokens, (temperature, top_k, top_p), seed, stop_ids):
            tokens[token.prompt].append(token)
        return [
            Generation([t.id for t in each], torch.tensor([t.logprob for t in each], dtype=torch.float32, device="cpu"))
            for each in tokens
        ]

    def stream(
        self,
        prompts: Prompts,
        max_new_tokens: int,
        *,
        temperature: float = 0.0,
        top_k: int = 0,
        top_p: float = 1.0,
        seed: int | abc.Sequence[int] = 0,
        stop_ids: Iterable[int] | None = None,
        keep_logits: bool = False,
    ) -> Iterator[Token]:
        """As generate, but gives each token when it is made. The arguments are checked at once."""
        return self._start("stream", prompts, max_new_tokens, (temperature, top_k, top_p), seed, stop_ids, keep_logits)

    def _sequences(self, op: str, name: str, prompts: Any, new_tokens: int) -> list[Sequence]:
        sequences = []
        for index, prompt in enumerate(arguments.listed(op, name, prompts, "lists of token ids")):
            ids = arguments.ids_in(op, f"{name}[{index}]", prompt, self.vocabulary)
            if not ids:
                raise ValueError(f"Decoder.{op}: {name}[{index}] is empty, but must have at least one token")
            for limit, meaning in ((self.context_length, "the model's context"), (self._cache_tokens, "cache_tokens")):
                if len(ids) + new_tokens > limit:
                    size = f"{len(ids)} tokens" + (f" and max_new_tokens is {new_tokens}" if new_tokens else "")
                    raise ValueError(f"Decoder.{op}: {name}[{index}] has {size}, too long for {meaning} of {limit}")
            sequences.append(Sequence(index, ids, len(ids) + new_tokens))
        return sequences

    def _start(
        self,
        op: str,
        prompts: Any,
        count: Any,
        filters: tuple[Any, Any, Any],
        seed: Any,
        stop_ids: Any,
        keep: bool = False,
    ) -> Iterator[Token]:
        count = arguments.integer(op, "max_new_tokens", count)
        sequences = self._sequences(op, "prompts", prompts, count)
        sampling = Sampling(
            arguments.number(op, "temperature", filters[0], torch.finfo(torch.float32).max),
            min(arguments.integer(op, "top_k", filters[1]), self.vocabulary),
            arguments.number(op, "top_p", filters[2], 1),
        )
        for sequence, own_seed in zip(sequences, arguments.seeds_for(op, seed, len(sequences)), strict=True):
            sequence.seed = own_seed
        stops = self.stop_ids if stop_ids is None else arguments.ids_in(op, "stop_ids", stop_ids, self.vocabulary)
        return self._tokens(sequences, sampling, frozenset(stops), keep) if count else iter(())

    def _tokens(
        self, sequences: list[Sequence], sampling: Sampling, stops: frozenset[int], keep_logits: bool
    ) -> Iterator[Token]:
        """A GPU would idle while Python reads one step and queues the next, so the next is queued first."""
        unread: Iterator[Token] = iter(())
        with self._steps_for(sequences) as steps:
            for spans in schedule(sequences, steps.pages, self._max_batch, self._chunk):
                drawn = steps.draw(spans, sampling, keep_logits)
                ended = [span for span in spans if span.is_last]
                for row, span in enumerate(ended):
                    if span.stop + 1 < span.sequence.most_tokens:
                        span.sequence.ids.append(self.vocabulary + row)
                yield from unread
                unread = self._read(drawn, ended, stops)
                if not drawn.may_be_followed:
                    yield from unread
            yield from unread

    def _read(self, drawn: Drawn, spans: list[Span], stops: frozenset[int]) -> Iterator[Token]:
        for row, ((sequence, _, place), (id, logprob)) in enumerate(zip(spans, drawn.read(), strict=False)):
            if len(sequence.ids) < place:  # It stopped in the step before.
                continue
            if id < 0:
                raise FloatingPointError(
                    f"Decoder: the logits of prompts[{sequence.index}] are NaN after {place} tokens."
                    f" A weight is not finite, or the model overflows {self.dtype}."
                )
            is_last = id in stops or place + 1 == sequence.most_tokens
            if is_last:
                del sequence.ids[place:]
            else:
                sequence.ids[place] = id
            yield Token(
                sequence.index, id, logprob, is_last, None if drawn.logits is None else drawn.logits[row].clone()
            )

    @contextlib.contextmanager
    def _steps_for(self, sequences: list[Sequence]) -> Iterator[Steps]:
        """Lends a cache with room for the longest sequences that may run together, as far as cache_tokens allows."""
        longest = sorted((pages_for(each.most_tokens) for each in sequences), reverse=True)[: self._max_batch]
        pages = max(1, min(sum(longest), pages_for(self._cache_tokens)))
        steps = None
        with contextlib.suppress(IndexError):  # Another thread may be quicker.
            steps = self._idle.pop()
        if steps is None or steps.pages < pages:
            del steps  # Its memory can then serve the larger one.
            steps = Steps(self._model, pages, self._chunk)
        try:
            yield steps
        finally:
            steps.wait()  # Its memory may be freed on another stream.
            self._idle[:] = [steps]
