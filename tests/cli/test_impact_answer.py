"""The layout of `impact`'s answer, in a terminal and as a comment."""

import random
import re
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from msgspec.structs import replace

from dbt_obs_dagster.cli.impact_answer.comment import as_markdown
from dbt_obs_dagster.cli.impact_answer.terminal import print_impact
from dbt_obs_dagster.lineage.rules.impact.answer import (
    Affected,
    Change,
    Columns,
    Hazard,
    Impact,
    Rebuild,
)

GOLDEN = Path(__file__).with_name("impact_answers")
MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])
NOTHING = Impact(
    compared_with="main, at 1a2b3c4",
    is_breaking=False,
    changes=[],
    affected=[],
    spared=[],
    warnings=[],
    rebuild=Rebuild(),
    unknown={},
    notes=[],
)
ODD = [
    *("<img src=x>", "</details>", "[a](b)", "![a](b)", "`", "```", "~~a~~", "**a**", "_a_", "|"),
    *("\\", "&", "\n\n# ", "- ", "1. ", "---", "@team", ".@team", "#12", "https://example.com"),
    *("\x1b[2J", "\r", "😀", "<!--", " ", "orders", "&" * 700, "`" * 700, "😀" * 700),
]


def node_id(name):
    return f"model.shop.{name}"


def affected(name, kind="model", owner="@finance", reason="it reads orders.total"):
    columns = Columns(changed=["total"], retyped={"total": "INTEGER to VARCHAR"})
    return Affected(
        node_id=node_id(name),
        name=name,
        resource_type=kind,
        kind="column_changed",
        reason=reason,
        columns=columns,
        owners=[owner],
        domain="finance",
    )


def change(name):
    return Change(
        node_id=node_id(name),
        name=name,
        resource_type="model",
        path=f"models/{name}.sql",
        kind="column_changed",
        edited=["its SQL"],
        columns=affected(name).columns,
    )


def hazard(name, message, kind="refused", severity="breaking", owner="@finance"):
    return Hazard(
        node_id=node_id(name),
        name=name,
        severity=severity,
        kind=kind,
        message=message,
        owners=[owner],
    )


def rebuild(names, loses):
    return Rebuild(
        node_ids=list(map(node_id, names)),
        commands=[f"dbt-obs launch --command build --full-refresh --select '{' '.join(names)}'"],
        loses_history=list(map(node_id, loses)),
    )


def small():
    return replace(
        NOTHING,
        changes=[change("orders")],
        affected=[affected("orders"), affected("ledger"), affected("board", "exposure", "Ann")],
        warnings=[hazard("ledger", "The warehouse refuses it: function sum(text) does not exist")],
        rebuild=rebuild(["orders", "ledger"], ["ledger"]),
        spared=[node_id("regions")],
        checked=2,
    )


def huge():
    names = [f"fct_orders_{n}" for n in range(900)]
    refusals = [
        hazard(name, f'column "total_{n % 40}" does not exist', owner=f"@team-{n % 7}")
        for n, name in enumerate(names[:400])
    ]
    return replace(
        NOTHING,
        changes=list(map(change, names[:95])),
        affected=[
            *map(affected, names),
            *(affected(f"not_null_{name}", "test") for name in names),
            *(affected(f"board_{n}", "exposure", "Ann") for n in range(12)),
        ],
        warnings=[
            *(hazard(name, "It loses a test.", "test", "warning") for name in names[:30]),
            *refusals,
            hazard("ledger", "Its new unique_key would merge stored rows.", "unique_key"),
        ],
        not_checked={node_id(n): f"permission denied for schema raw_{n[-1]}" for n in names[800:]},
        rebuild=rebuild(names, names[:8]),
        checked=1700,
    )


def at_random(seed):
    chance = random.Random(seed)

    def text():
        if not seed:
            # The text that grows most when it is escaped.
            return f"{chance.random()}" + "&" * 700
        return "".join(chance.choices(ODD, k=chance.choice([1, 1, 3, 6])))

    def many(make):
        return [make() for _ in range(chance.choice([0, 0, 1, 3, 20]) if seed else 30)]

    kinds, severities = ["model", "test", "exposure", "metric"], ["breaking", "warning"]
    names = many(text)
    return replace(
        NOTHING,
        compared_with=text(),
        changes=many(lambda: change(text())),
        affected=many(lambda: affected(text(), chance.choice(kinds), text(), text())),
        warnings=many(lambda: hazard(text(), text(), text(), chance.choice(severities), text())),
        not_checked=dict(many(lambda: (node_id(text()), text()))),
        rebuild=rebuild(
            names, [f"kept_{n}_" + "x" * chance.choice([1, 900]) for n in range(len(names))]
        ),
        spared=many(lambda: node_id(text())),
        notes=many(text),
    )


def printed(impact, capsys, **options):
    print_impact(impact, **options)
    return re.sub(r" +\n", "\n", capsys.readouterr().out)


def test_the_answers_match_their_golden_files(capsys):
    assert printed(small(), capsys) == (GOLDEN / "small.txt").read_text()
    assert printed(huge(), capsys) == (GOLDEN / "huge.txt").read_text()
    assert as_markdown(small()) + "\n" == (GOLDEN / "small.md").read_text()
    without_rows = re.sub(r"(?s)(?<=</summary>)\n\n\|.*?\|\n\n", "\n\n", as_markdown(huge()))
    assert without_rows + "\n" == (GOLDEN / "huge.md").read_text()


def test_all_prints_every_row_and_the_command(capsys):
    impact = replace(huge(), affected=huge().affected[:40], warnings=[], not_checked={})
    out = printed(impact, capsys, in_full=True)
    assert out.count("it reads orders.total") == 40
    assert f"fct_orders_7.\n  {impact.rebuild.commands[0]}\n" in out


@pytest.mark.parametrize(
    ("parts", "headline"),
    [
        ({}, "Nothing has changed."),
        ({"changes": [change("a")]}, "1 change affects no model. Nothing breaks."),
        (
            {"not_checked": {node_id("a"): "?"}},
            "0 changes affect no model. 1 node was not checked.",
        ),
    ],
)
def test_the_headline(capsys, parts, headline):
    assert printed(replace(NOTHING, **parts), capsys).splitlines()[0] == headline


def test_any_answer_fits_and_keeps_text_as_text(capsys):
    for seed in range(16):
        impact = at_random(seed)
        comment, terminal = as_markdown(impact), printed(impact, capsys)
        assert len(comment.encode()) < 65_536
        assert len(comment.partition("<details>")[0].splitlines()) <= 25
        assert len(terminal.splitlines()) <= 60, seed
        for answer in (comment, terminal):
            assert not re.search(r"[\x00-\x08\x0b-\x1f]", answer)
            if impact.not_checked:
                assert "Nothing" not in answer
                assert re.search(rf" {len(impact.not_checked)} nodes? \w+ not checked", answer)
            if "--full-refresh" in answer:
                beside = answer.partition("dbt-obs launch")[0].rpartition("may lose history")[2]
                assert all(i.rpartition(".")[2] in beside for i in impact.rebuild.loses_history)
        page = re.sub(
            r"(?s)<pre>.*?</pre>|<code>dbt-obs impact --all</code>", "", MARKDOWN.render(comment)
        )
        tags = re.findall(r"<(/?[\w!]+)", page)
        ours = {"!", "h3", "p", "table", "thead", "tbody", "tr", "th", "td", "details", "summary"}
        assert {tag.lstrip("/") for tag in tags} <= ours | {"strong", "ul", "li"}, seed
        assert tags.count("details") == tags.count("/details")
        assert tags.count("ul") == bool(impact.not_checked)
        assert set(re.findall("<strong>(.*?)<", page)) <= {"Not checked", "Exposures:"}
        assert not re.search(r"(?<![A-Za-z0-9])@\w|#\d|://", page), seed
