"""What a raw table is."""

from dataclasses import dataclass
from typing import Any, Literal

Kind = Literal["text", "integer", "float", "boolean", "timestamp"]
Row = dict[str, Any]


@dataclass(frozen=True)
class Table:
    name: str
    description: str
    columns: dict[str, Kind]

    @property
    def key(self) -> str:
        """The first column, which names what a row came from."""
        return next(iter(self.columns))


def define(name: str, description: str, /, **columns: Kind) -> Table:
    return Table(name, description, columns)
