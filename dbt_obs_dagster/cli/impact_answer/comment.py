"""The answer as a comment for a pull request. All but the summary is folded."""

import html
import re
from collections.abc import Iterable, Iterator, Sequence

from dbt_obs_dagster.cli.impact_answer import data, details
from dbt_obs_dagster.cli.impact_answer.summary import Summary, Table, clipped, summary_of
from dbt_obs_dagster.diff.rules.answer import ImpactOnData
from dbt_obs_dagster.domain.text import code_block, counted, printable
from dbt_obs_dagster.lineage.rules.impact.answer import Impact, Rebuild

# GitHub refuses a comment of more than 65,536 characters. Counting bytes errs on the safe side.
_MOST_BYTES = 60_000
_MOST_COMMAND_BYTES = 15_000
_MOST_ROWS = 200
_CELL_WIDTH = 600
_MARK = "<!-- dbt-obs impact -->"
_ELSEWHERE = "`dbt-obs impact --all`"
# An underscore within a word is no markup. A sign or a number that starts a line may start a list.
_MARKUP = re.compile(r"[\\`*\[\]|~$#!]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])|^[-+=]")
_NUMBERED = re.compile(r"^(\s*\d+)([.)](?= |$))")
# The starts of what GitHub would turn into a mention, a link or an emoji, even if escaped.
_LINKED = re.compile(r"(?<![A-Za-z0-9])@|#(?=\d)|\bGH(?=-\d)|:(?=//|[\w+-]+:)|www(?=\.)", re.I)


def as_markdown(impact: Impact) -> str:
    summary = summary_of(impact)
    tables, most = details.tables_of(impact, summary), _MOST_ROWS
    top = list(_summary_blocks(impact, summary))
    while True:
        text = "\n\n".join([*top, *_folded_blocks(impact, tables, most)])
        if _size(text) <= _MOST_BYTES or not most:
            return text
        most = most * 2 // 3


def _size(text: str) -> int:
    return len(text.encode(errors="replace"))


def _escaped(text: str, width: int = _CELL_WIDTH) -> str:
    """A name from a branch must not become a link, a tag or a mention in the comment."""
    text = _MARKUP.sub(r"\\\g<0>", _LINKED.sub("\\g<0>\u200b", clipped(text, width)))
    text = _NUMBERED.sub(r"\1\\\2", text)
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [
        (_escaped(name[:1].upper() + name[1:]) for name in columns),
        ["---"] * len(columns),
        *(map(_escaped, r) for r in rows),
    ]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _folded(title: str, *blocks: str) -> str:
    return "\n\n".join(
        [f"<details><summary>{title}</summary>", *filter(None, blocks), "</details>"]
    )


def _code(name: str) -> str:
    """Nothing is markup or a mention between backticks."""
    return f"`{clipped(name, 60).replace('`', chr(39))}`"


def _summary_blocks(impact: Impact, summary: Summary) -> Iterator[str]:
    headline = _escaped(summary.headline)
    if isinstance(impact, ImpactOnData):
        yield f"{_MARK}\n### {data.headline(impact)}"
        style = data.Style(_code, lambda text: _escaped(text, 300))
        lines = [*data.lead(impact, style), *map(_escaped, filter(None, [impact.stopped]))]
        yield from filter(None, ["\n".join(f"- {line}" for line in lines), f"**{headline}**"])
    else:
        yield f"{_MARK}\n### {headline}"
    if summary.causes:
        rows = [(one.severity, one.nodes, one.message, one.whose) for one in summary.causes]
        yield _table(("severity", "node", "problem", "owner"), rows)
    if summary.other_causes:
        yield _escaped(summary.other_causes)
    if summary.not_checked:
        yield "\n".join(["**Not checked**", *(f"- {_escaped(x)}" for x in summary.not_checked)])
    if summary.exposures:
        yield f"**Exposures:** {_escaped(summary.exposures)}"


def _folded_blocks(impact: Impact, tables: Sequence[Table], most: int) -> Iterator[str]:
    def rest(count: int) -> str:
        return f"{count - most:,} more are in {_ELSEWHERE}." if count > most else ""

    for title, columns, rows, _ in tables:
        heading = f"{html.escape(printable(title))} ({len(rows):,})"
        yield _folded(heading, _table(columns, rows[:most]), rest(len(rows)))
    if impact.rebuild.node_ids:
        yield _rebuild(impact.rebuild)
    if remarks := list(details.remarks(impact)):
        yield _folded(
            f"Notes ({len(remarks):,})", *map(_escaped, remarks[:most]), rest(len(remarks))
        )
    yield _escaped(details.basis(impact))


def _rebuild(rebuild: Rebuild) -> str:
    commands = printable("\n".join(rebuild.commands))
    history = details.lost_history(rebuild, in_full=True)
    blocks = [_escaped(history, len(history)), code_block(commands, "sh")]
    if sum(map(_size, blocks)) > _MOST_COMMAND_BYTES:
        history = _escaped(details.lost_history(rebuild, in_full=False))
        blocks = [history, f"The command is too long to show. It is in {_ELSEWHERE}."]
    title = f"Rebuild ({counted(len(rebuild.node_ids), 'model')}"
    if rebuild.loses_history:
        title += f", of which {len(rebuild.loses_history):,} may lose history"
    return _folded(f"{title})", _escaped(details.estimate(rebuild)), *blocks)
