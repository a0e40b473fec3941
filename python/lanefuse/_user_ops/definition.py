"""A C++ function that is to be an op, and the text that makes a library of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import torch

from .declarations import CPP_TYPES, Parameter, ScalarParameter, TensorParameter


@dataclass(frozen=True)
class Excerpt:
    """Text that the user wrote, which a `#line` directive calls `label`."""

    label: str
    title: str
    text: str


@dataclass(frozen=True)
class Source:
    text: str
    excerpts: tuple[Excerpt, ...]
    folder: Path | None  # Where its quoted includes are, if it has any.


@dataclass(frozen=True)
class Definition:
    name: str
    source: Source
    parameters: tuple[Parameter, ...]  # Without the stream and the scratch.
    type_names: tuple[str, ...] = ()
    namespace: str = ""
    scratch_bytes: str = ""  # A lambda of the function's arguments after the stream.
    stream: str = "::lanefuse::Stream"  # As the function takes it.
    is_row_program: bool = False

    @cached_property
    def inputs(self) -> list[TensorParameter]:
        return [each for each in self.parameters if isinstance(each, TensorParameter) and not each.is_output]

    @cached_property
    def outputs(self) -> list[TensorParameter]:
        return [each for each in self.parameters if isinstance(each, TensorParameter) and each.is_output]

    @cached_property
    def scalars(self) -> list[ScalarParameter]:
        return [each for each in self.parameters if isinstance(each, ScalarParameter)]

    def with_entry(self, types: Sequence[torch.dtype]) -> Source:
        """Adds the function that python/compiled_kernel.h looks for."""
        spelled: Mapping[str, str] = {
            name: CPP_TYPES[dtype].replace("lf::", "::lanefuse::")
            for name, dtype in zip(self.type_names, types, strict=True)
        }
        function = f"{self.namespace}::{self.name}" + (f"<{', '.join(spelled.values())}>" if spelled else "")
        lines = [
            self.source.text,
            '#line 1 "entry"',
            "#include <lanefuse/python/kernel_entry.h>",
            f"namespace {self.namespace or 'lanefuse_entry_point'} {{",
            'extern "C" __attribute__((visibility("default")))',
            "void lanefuse_entry(::lanefuse::Stream stream, const ::lanefuse::python::detail::Call& call) {",
            *(f"  using {name} = {cpp};" for name, cpp in spelled.items()),
            f"  ::lanefuse::python::detail::enter<{self.stream}>(",
            f"      stream, call, &{function}, {self.scratch_bytes or 'nullptr'});",
            "}}",
            "",
        ]
        return Source("\n".join(lines), self.source.excerpts, self.source.folder)
