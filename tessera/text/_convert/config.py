"""A checkpoint's settings, each read as its type or refused by its name."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec

from tessera._native import Refusal
from tessera.text import _folder

_Choice = TypeVar("_Choice")
_Size = Annotated[int, msgspec.Meta(ge=1, lt=2**31)]
_Index = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]
_Positive = Annotated[float, msgspec.Meta(ge=1e-30, le=1e30)]
_Epsilon = Annotated[float, msgspec.Meta(ge=0, le=1e30)]


class Config:
    """One JSON object. A setting that is absent or null takes its default, if it has one."""

    def __init__(self, path: Path, values: dict[str, Any], prefix: str = "") -> None:
        self.path, self.values, self._prefix = path, values, prefix

    @classmethod
    def read(cls, path: Path, required: bool = True) -> "Config":
        if required and not path.exists():
            raise _folder.malformed(path, "the file is missing")
        return cls(path, _folder.read_json(path, dict[str, Any], {}))

    def malformed(self, name: str, problem: str) -> Refusal:
        return _folder.malformed(self.path, f"{self._prefix}{name} {problem}")

    def unsupported(self, name: str, advice: str = "") -> Refusal:
        value = json.dumps(self.values.get(name))
        message = f"{self.path}: {self._prefix}{name} = {value:.120} is not implemented"
        return Refusal("unsupported_setting", f"{message}; {advice}" if advice else message)

    def has(self, name: str) -> bool:
        return self.values.get(name) is not None

    def get(self, name: str, kind: Any, default: Any = None) -> Any:
        if not self.has(name):
            if default is None:
                raise self.malformed(name, "is missing")
            return default
        try:
            return msgspec.convert(self.values[name], kind)
        except (msgspec.ValidationError, UnicodeError) as error:
            raise self.malformed(name, f"is {json.dumps(self.values[name]):.80}: {error}") from None

    def size(self, name: str, default: int | None = None) -> int:
        return int(self.get(name, _Size, default))

    def index(self, name: str, default: int) -> int:
        return int(self.get(name, _Index, default))

    def positive(self, name: str, default: float | None = None) -> float:
        return float(self.get(name, _Positive, default))

    def epsilon(self, name: str, default: float) -> float:
        return float(self.get(name, _Epsilon, default))

    def flag(self, name: str, default: bool) -> bool:
        return bool(self.get(name, bool, default))

    def part(self, name: str) -> "Config":
        return Config(self.path, self.get(name, dict[str, Any], {}), f"{self._prefix}{name}.")

    def choice(
        self, name: str, choices: Mapping[str, _Choice], default: str | None = None
    ) -> _Choice:
        chosen = self.get(name, str, default)
        if chosen not in choices:
            raise self.unsupported(name, f"these are: {', '.join(choices)}")
        return choices[chosen]

    def only(self, **implemented: Any) -> None:
        """Refuses each of these settings that has another value. None stands for any empty one."""
        for name, value in implemented.items():
            stated = self.values.get(name)
            if stated is not None and stated != value and (stated or value is not None):
                raise self.unsupported(name)

    def only_keys(self, *known: str) -> None:
        for name in self.values:
            if name not in known and self.has(name):
                raise self.unsupported(name)
