"""A TOML table whose faults name the file and the key."""

import difflib
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import tomllib

T = TypeVar("T")
_KINDS = {str: "a string", int: "an integer", bool: "true or false", list: "a list", dict: "a table"}


class ManifestError(Exception):
    """An entry is wrong."""


@dataclass(frozen=True)
class Table:
    path: Path
    values: dict[str, Any]
    prefix: str = ""

    @staticmethod
    def read(path: Path) -> "Table":
        try:
            return Table(path, tomllib.loads(path.read_text(encoding="utf-8-sig")))
        except UnicodeDecodeError:
            raise ManifestError(f"{path}: it must be saved as UTF-8") from None
        except (OSError, tomllib.TOMLDecodeError) as error:
            raise ManifestError(f"{path}: {error}") from None

    def fail(self, key: str, problem: str) -> NoReturn:
        raise ManifestError(f"{self.path}: {(self.prefix + key).rstrip('.')} {problem}")

    def allow(self, keys: Collection[str]) -> None:
        for key in self.values:
            if key not in keys:
                close = difflib.get_close_matches(key, keys, 1)
                self.fail(key, f"is unknown; {f'did you mean {close[0]}?' if close else f'use {sorted(keys)}'}")

    def get(self, key: str, kind: type[T], default: T | None = None) -> T:
        """Without a default, the key is required."""
        value = self.values.get(key, default)
        if value is None:
            self.fail(key, "is missing")
        if type(value) is not kind:
            self.fail(key, f"must be {_KINDS[kind]}, but is {value!r}")
        return value

    def items(self, key: str, kind: type[T], default: list[T] | None = None) -> list[T]:
        values = self.get(key, list, default)
        if any(type(value) is not kind for value in values):
            self.fail(key, f"must be a list with {_KINDS[kind]} in each place, but is {values!r}")
        return values

    def table(self, key: str) -> "Table":
        return Table(self.path, self.get(key, dict, {}), f"{self.prefix}{key}.")

    def strings(self, key: str) -> dict[str, str]:
        inner = self.table(key)
        return {name: inner.get(name, str) for name in inner.values}

    def name(self, key: str, default: str | None = None) -> str:
        """One that C++ and Python code will use."""
        value = self.get(key, str, default)
        if not (value.isascii() and value.isidentifier()):
            self.fail(key, f"must be an identifier, but is {value!r}")
        return value
