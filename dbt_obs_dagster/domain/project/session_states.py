"""What a query's result depends on in the warehouse, besides the tables that it names."""

import re
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from dbt_obs_dagster.domain.text import digest

# A table's database, schema and name, in lower case. An empty part stands for any.
Name = tuple[str, str, str]
ANY_TABLE: Name = ("", "", "")
# The names of the schemas in which nodes are built apart from production start with this.
STAGE_PREFIX = "dbt_obs_stage_"
# The same for the schemas in which audited models are built.
AUDIT_PREFIX = "dbt_obs_audit_"


class Definition(NamedTuple):
    """A function or a type that is made of other SQL."""

    # All that the warehouse says of it.
    text: str
    # Queries that read whatever it does. None if it is in another language, or is hidden from us.
    queries: tuple[str, ...] | None
    is_type: bool = False


@dataclass(frozen=True, kw_only=True)
class SessionState:
    """It is that of dbt's sessions. Names are in lower case, and have no schema."""

    # A digest of every setting that is not known to be harmless, and of the warehouse's version.
    settings: str = ""
    time_zone: str | None = None
    # What the warehouse says of each of its own functions, or None if it says nothing.
    builtins: Mapping[str, Literal["steady", "volatile", "unknown"]] | None = None
    # A name has one for each overload and schema.
    definitions: Mapping[str, list[Definition]] = field(default_factory=dict)
    # The functions behind the team's operators and casts, which SQL calls without naming them.
    implicit: Set[str] = frozenset()
    # The team's functions that may write.
    writers: Set[str] = frozenset()
    # The tables that pass a write on to others, as those with triggers do.
    spreading: Set[str] = frozenset()
    # Whether each relation that dbt can reach is a view, or None if they are too many to list.
    relations: Mapping[Name, bool] | None = None

    @cached_property
    def sequence_functions(self) -> frozenset[str]:
        """Those that advance a sequence, themselves or through others. No rollback undoes that."""
        words = {
            name: set(re.findall(r"\w+", " ".join(own.text for own in overloads).lower()))
            for name, overloads in self.definitions.items()
        }
        found = {"nextval", "setval"}
        while callers := {name for name in words.keys() - found if words[name] & found}:
            found |= callers
        return frozenset(found)

    def digest_of(self, names: Iterable[str]) -> str:
        """While it stays the same, SQL that uses these functions and types means the same."""
        used = sorted(self.definitions.keys() & {*names, *self.implicit})
        return digest(self.settings, [sorted(d.text for d in self.definitions[n]) for n in used])


def may_be(name: Name, table: Name) -> bool:
    return all(not part or not own or part == own for part, own in zip(name, table, strict=True))
