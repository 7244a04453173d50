"""The rest of the answer: the whole lists, the rebuild, and what was compared."""

from collections.abc import Iterator, Sequence

from dbt_obs_dagster.cli.impact_answer import data
from dbt_obs_dagster.cli.impact_answer.summary import TABLES, TESTS, Summary, Table, labels, some
from dbt_obs_dagster.diff.rules.answer import ImpactOnData
from dbt_obs_dagster.domain.text import amount, counted, listed, span
from dbt_obs_dagster.lineage.rules.impact.answer import Affected, Columns, Hazard, Impact, Rebuild


def tables_of(impact: Impact, summary: Summary) -> list[Table]:
    return [table for table in _tables(impact, summary) if table.rows]


def _tables(impact: Impact, summary: Summary) -> Iterator[Table]:
    def whose(one: Affected | Hazard) -> list[str]:
        return [", ".join(one.owners), one.domain or ""]

    if isinstance(impact, ImpactOnData):
        yield from data.tables_of(impact)
    if not summary.has_all_warnings:
        in_order = sorted(impact.warnings, key=lambda one: one.severity != "breaking")
        rows = [[one.name, one.severity, one.message, *whose(one)] for one in in_order]
        yield Table("Breaks and warnings", ("node", "severity", "problem", "owner", "domain"), rows)
    if not summary.has_all_reasons:
        pairs = zip(labels(impact.not_checked), impact.not_checked.values(), strict=True)
        yield Table("Not checked", ("node", "because"), sorted(pairs, key=lambda pair: pair[1]))
    rows = [
        [
            one.name,
            one.kind.replace("_", " "),
            _columns(one.columns, [*one.columns.changed, *one.columns.added, *one.columns.removed]),
            listed(tuple(one.edited), 4),
            one.path or "",
        ]
        for one in impact.changes
    ]
    yield Table("Changes", ("node", "class", "columns", "edited", "file"), rows)
    tests = [one for one in impact.affected if one.resource_type in TESTS]
    tables = [one for one in impact.affected if one.resource_type in (*TABLES, "source")]
    others = [a for a in impact.affected if a.resource_type not in (*TESTS, *TABLES, "source")]
    rows = [[a.name, effect_of(a), a.reason, *whose(a)] for a in tables]
    yield Table("Affected models", ("model", "effect", "because", "owner", "domain"), rows)
    rows = [[a.name, a.resource_type.replace("_", " "), a.reason, *whose(a)] for a in others]
    yield Table("Also affected", ("name", "kind", "because", "owner", "domain"), rows)
    rows = [[one.name, one.reason, *whose(one)] for one in tests]
    yield Table("Affected tests", ("test", "because", "owner", "domain"), rows)


def _columns(columns: Columns, names: Sequence[str]) -> str:
    """A change of type comes first, since that is the least expected."""
    retyped = [f"{name} ({columns.retyped[name]})" for name in names if name in columns.retyped]
    others = ["other columns" if n == "*" else n for n in names if n not in columns.retyped]
    return listed((*retyped, *others), 6)


def effect_of(one: Affected) -> str:
    """Says what becomes different, as in "changes total; adds tax"."""
    own = one.columns
    verbs = {"changes": own.changed, "adds": own.added, "removes": own.removed}
    parts = [f"{verb} {_columns(own, names)}" for verb, names in verbs.items() if names]
    if one.kind == "rows_changed":
        parts.insert(0, "changes rows")
    elif one.kind == "column_changed" and not own.changed:
        parts.insert(0, "reorders columns")
    return "; ".join(parts) or one.kind.replace("_", " ")


def _names(node_ids: Sequence[str], most: int = 5) -> str:
    return some(labels(node_ids), most, 200)


def estimate(rebuild: Rebuild) -> str:
    what = f"Rebuilding {counted(len(rebuild.node_ids), 'model')}, with tests,"
    if rebuild.seconds is None:
        return f"{what} has no history to estimate from."
    about = "at least" if rebuild.without_time or rebuild.untimed_full_refresh else "about"
    text = f"{what} takes {about} {span(rebuild.seconds)} on one thread"
    text += f" ({span(rebuild.longest_chain_s or 0)} on the longest chain)"
    if rebuild.cost is None:
        text += ". Its cost is unknown."
    else:
        about = "at least" if rebuild.without_cost else about
        text += f", and costs {about} {amount(rebuild.cost)} {rebuild.currency}."
    if rebuild.without_time:
        text += f" No build of {_names(rebuild.without_time)} is recorded."
    if rebuild.untimed_full_refresh:
        text += f" No full refresh of {_names(rebuild.untimed_full_refresh)} is recorded."
    return text


def lost_history(rebuild: Rebuild, *, in_full: bool) -> str:
    """A sentence, or "". Wherever the command is shown, this goes before it in full."""
    if not (ids := rebuild.loses_history):
        return ""
    names = ", ".join(labels(ids)) if in_full else _names(ids)
    return f"The full refresh may lose history that it cannot rebuild, in: {names}."


def remarks(impact: Impact) -> Iterator[str]:
    if isinstance(impact, ImpactOnData):
        yield from data.remarks(impact)
    if impact.spared:
        count = counted(len(impact.spared), "model")
        yield f"Spared: {count} that state:modified+ would rebuild ({_names(impact.spared, 10)})."
    if impact.unknown:
        count = counted(len(impact.unknown), "model")
        names = _names(list(impact.unknown))
        yield f"Not analysed, so counted as reading everything: {count} ({names})."
    yield from impact.notes


def basis(impact: Impact) -> str:
    checked = f" The warehouse checked {counted(impact.checked, 'node')}." if impact.checked else ""
    if isinstance(impact, ImpactOnData) and impact.tests_run:
        checked += f" {counted(impact.tests_run, 'test')} ran."
    return f"Compared with {impact.compared_with}.{checked}"
