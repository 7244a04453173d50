"""What a reviewer reads of a diff."""

import pytest
from msgspec import structs

from dbt_obs_dagster.cli.impact_answer import data
from dbt_obs_dagster.cli.impact_answer.comment import as_markdown
from dbt_obs_dagster.diff.rules.answer import ColumnDiff, Estimate, Figures, ImpactOnData, ModelDiff
from dbt_obs_dagster.lineage.rules.impact.answer import Rebuild


def column(name="amount", sums=(1000, 953), changed=7, nulls=(0, 0), kind="INTEGER", **more):
    before, after = (
        Figures(type=kind, sum=s, null_rate=n) for s, n in zip(sums, nulls, strict=True)
    )
    return ColumnDiff(name=name, before=before, after=after, changed=changed, **more)


def diff(**fields):
    usual = {"status": "differs", "rows_before": 150, "rows_after": 150, "key": ["id"]}
    return ModelDiff(node_id="model.p.fct_orders", **{"name": "fct_orders"} | usual | fields)


def answer(*diffs, **fields):
    empty = {name: [] for name in ImpactOnData.__struct_fields__}
    empty |= {
        name: {} for name in ("unknown", "not_checked", "not_compared", "tests_not_run", "kept")
    }
    empty |= {
        "compared_with": "main",
        "rebuild": Rebuild(),
        "estimate": Estimate(),
        "stopped": None,
    }
    return ImpactOnData(**empty | {"diffs": list(diffs)} | fields)


@pytest.mark.parametrize(
    ("found", "words"),
    [
        (
            diff(rows_changed=7, columns=[column()], exposures=["The finance dashboard"]),
            "7 of 150 rows change; amount falls 4.7%. The finance dashboard reads it.",
        ),
        (
            diff(rows_changed=1, rows_added=2, rows_removed=1),
            "1 of 150 rows changes, 2 are added, 1 is removed.",
        ),
        (diff(rows_added=1), "1 row is added to 150."),
        (
            diff(key=[], rows_added=3, rows_removed=2),
            "2 of 150 rows are replaced by 3 different rows.",
        ),
        (
            diff(key=[], rows_before=1, rows_added=1, rows_removed=1),
            "1 of 1 row is replaced by 1 different row.",
        ),
        (
            diff(moves=('"a"."old"', '"a"."new"')),
            "none of 150 rows changes; it moves to a.new, and a.old is no longer built.",
        ),
        (
            diff(rows_changed=7, columns=[column(nulls=(0, 0.25))]),
            "7 of 150 rows change; amount is null in 25%, up from 0%.",
        ),
        (
            diff(rows_changed=7, columns=[column("customer_id"), column("pay", is_masked=True)]),
            "7 of 150 rows change; customer_id changes in 7; pay changes in 7.",
        ),
        (
            diff(rows_changed=7, columns=[column(sums=(0, 5))]),
            "7 of 150 rows change; amount rises from 0 to 5.",
        ),
        (
            diff(columns=[structs.replace(column(changed=None), after=None)]),
            "none of 150 rows changes; it loses amount.",
        ),
        (diff(status="new", rows_after=4), "it is new, with 4 rows."),
    ],
)
def test_the_sentence_of_a_model(found, words):
    assert data.sentence(found, data.Style()) == f"fct_orders: {words}"


@pytest.mark.parametrize(
    ("found", "words"),
    [
        (answer(), "No data changes."),
        (
            answer(diff(status="identical"), below_identical=["a"]),
            "The data is identical in 2 models.",
        ),
        (answer(not_compared={"model.p.a": "why"}), "No data was compared."),
        (
            answer(diff(status="unproven")),
            "No change of the data was seen. 1 model could not be compared in full.",
        ),
    ],
)
def test_what_is_unknown_is_never_called_identical(found, words):
    assert data.headline(found) == words


def test_a_type_that_changes_is_no_count_of_changes():
    retyped = structs.replace(
        column(changed=0, kind="varchar(20)"), after=Figures(type="varchar(30)")
    )
    comment = as_markdown(answer(diff(columns=[retyped]), notes=["1) is no list"]))
    assert "| its type, from varchar(20) to varchar(30) |" in comment
    assert "1\\) is no list" in comment


def test_a_branchs_text_is_only_text_in_a_comment():
    odd = "a`</details>[x](http://e.example) @team |"
    columns = [column(odd)]
    found = diff(name=odd, rows_changed=7, columns=columns, exposures=[odd], doubts=[odd])
    comment = as_markdown(answer(found, not_compared={"model.p.b": odd}))
    outside_code = "".join(comment.replace("\\`", "").split("`")[::2])
    assert "[x](http" not in outside_code
    assert "@team" not in outside_code
    assert outside_code.count("</details>") == outside_code.count("<details>")
