"""What is known of one node's SQL.

Analyses are cached in the archive. Raise `RULES_VERSION` whenever the same SQL would give another.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

from msgspec import Struct

RULES_VERSION = 3
# Stands for which rows a node has, as opposed to the values in one of its columns.
ROWS = ""
# dbt puts an ephemeral model into its readers as a CTE whose name starts with this.
EPHEMERAL_PREFIX = "__dbt__cte__"
# The start of our name for a column that the SQL gives none.
NAMELESS = "_col_"
_NUMBERED = re.compile(r"(.+)[_:]\d+", re.DOTALL)

# A node's id, and a key of its `Analysis.columns`, or `ANY`, or `ROWS`.
Input = tuple[str, str]
# Stands for data that is no node's: a file, another table, or what an unknown function reads.
OUTSIDE: Input = ("", ROWS)


def unnumbered(name: str) -> str:
    """DuckDB calls the second `id` of a query `id_1`. Returns `id` for that, and otherwise ""."""
    return found[1] if (found := _NUMBERED.fullmatch(name)) else ""


class Formula(Struct, frozen=True, array_like=True):
    """How a column's values, or a query's rows, are worked out."""

    # Formulas with the same digest give the same result from the same inputs. Layout, comments,
    # and the names of CTEs and aliases do not count.
    digest: str = ""
    inputs: tuple[Input, ...] = ()


class Rest(Struct, frozen=True, array_like=True):
    """Further columns whose names are unknown, as from `*` over a table that was never read."""

    # The node whose columns pass through under their own names, if there is one.
    node_id: str | None
    hidden: tuple[str, ...]
    # Whatever else goes into each of them.
    formula: Formula


class Analysis(Struct, frozen=True, omit_defaults=True):
    # By name in lower case. Of two that differ only in case, the one that needs quotes has them.
    columns: dict[str, Formula] = {}
    rest: tuple[Rest, ...] = ()
    rows: Formula = Formula()
    # Every column that the SQL names, even in a CTE that nothing uses.
    named: tuple[Input, ...] = ()
    # Every node that the SQL selects from.
    tables: tuple[str, ...] = ()
    # Names that no table in reach has, and names that several have.
    unresolved: tuple[str, ...] = ()
    ambiguous: tuple[str, ...] = ()
    # Other reasons for which the warehouse may refuse the SQL.
    faults: tuple[str, ...] = ()
    # The unresolved names that cannot be the warehouse's own, and so are mistakes.
    missing: tuple[str, ...] = ()
    # Why there is no analysis.
    unknown: str | None = None
    # The exact name of each column that the SQL gives another case than the warehouse's usual one.
    # The column's digest holds it too.
    exact_names: dict[str, str] = {}
    # The constructs for which some columns, and the rows, count as reading everything in reach.
    not_understood: tuple[str, ...] = ()


class Caution(NamedTuple):
    """Asks for every input that a value may have, however unlikely. The answer is not cached."""

    # Picks the aliases, and the fields of structs, whose values are to count as `OUTSIDE`.
    withholds: Callable[[str], bool]


class KnownTable(NamedTuple):
    """A node as the SQL of another sees it."""

    node_id: str
    columns: tuple[str, ...] = ()
    # Whether it has further columns, whose names are unknown.
    is_open: bool = True
    # Whether the columns were read from the warehouse, which may have gained one since.
    may_be_stale: bool = False
    # For an ephemeral model: whether to follow the copy of its SQL that the reader holds.
    is_inlined: bool = False
    exact_names: tuple[tuple[str, str], ...] = ()
