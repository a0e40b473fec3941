"""Reads a JSON object of options, so that none can be overlooked."""

import fnmatch
import json
import math
from typing import Any, NoReturn

REQUIRED: Any = object()


class Options:
    """A null counts as left out, as it does in transformers."""

    def __init__(self, values: object, file: str, prefix: str = "") -> None:
        if not isinstance(values, dict):
            raise ValueError(
                f"Decoder: {file} must have an object as {prefix[:-1] or 'its content'}, but has {values!r}"
            )
        self._values = {name: value for name, value in values.items() if value is not None}
        self._unread = set(self._values)
        self._file, self._prefix = file, prefix

    def __contains__(self, name: str) -> bool:
        return name in self._values

    def names(self) -> list[str]:
        return list(self._values)

    def refuse(self, name: str, wanted: str) -> NoReturn:
        found = json.dumps(self._values[name]) if name in self else "missing"
        raise ValueError(f"Decoder: {self._prefix}{name} in {self._file} must be {wanted}, but is {found}")

    def _get(self, name: str, default: Any, wanted: str, fits: bool) -> Any:
        self._unread.discard(name)
        if not fits and (name in self or default is REQUIRED):
            self.refuse(name, wanted)
        return self._values.get(name, default)

    def count(self, name: str, default: int = REQUIRED, least: int = 1) -> int:
        value = self._values.get(name)
        return int(self._get(name, default, f"an integer of {least} or more", type(value) is int and value >= least))

    def number(self, name: str, default: float = REQUIRED, above: float = 0) -> float:
        value = self._values.get(name, math.nan)
        fits = type(value) in (int, float) and above < value < math.inf
        return float(self._get(name, default, f"a number above {above}", fits))

    def flag(self, name: str, default: bool = False) -> bool:
        return bool(self._get(name, default, "true or false", type(self._values.get(name)) is bool))

    def choice(self, name: str, *choices: Any, default: Any = REQUIRED) -> Any:
        wanted = " or ".join(map(json.dumps, choices))
        return self._get(name, default, wanted, self._values.get(name) in choices)

    def only(self, name: str, *choices: Any) -> None:
        """For an option that may be left out, and whose choices make no difference to us."""
        self.choice(name, *choices, default=None)

    def integers(self, name: str) -> list[int]:
        """A single one makes a list too."""
        value = self._values.get(name, [])
        values = value if isinstance(value, list) else [value]
        self._get(name, None, "an integer or a list of them", all(type(each) is int for each in values))
        return values

    def choices(self, name: str, *choices: str, default: list[str]) -> list[str]:
        """As many as the default has."""
        value = self._values.get(name)
        fits = isinstance(value, list) and len(value) == len(default) and all(each in choices for each in value)
        return list(self._get(name, default, f"a list of {len(default)}, each {' or '.join(choices)}", fits))

    def inner(self, name: str, default: dict[str, Any] | None = None) -> "Options":
        self._unread.discard(name)
        return Options(self._values.get(name, default or {}), self._file, f"{self._prefix}{name}.")

    def refuse_unread(self, *harmless: str) -> None:
        """But for those that match a harmless pattern, and those that are turned off."""
        for name in sorted(self._unread):
            value = self._values[name]
            is_off = value is False or value in ({}, [])
            if not is_off and not any(fnmatch.fnmatchcase(name, pattern) for pattern in harmless):
                raise ValueError(
                    f"Decoder: {self._file} has {self._prefix}{name} = {json.dumps(value)}, which is not implemented"
                )
