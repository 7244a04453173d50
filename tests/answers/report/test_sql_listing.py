import pytest
from hypothesis import given
from hypothesis import strategies as st

from dbt_obs_dagster.answers.report.sql_listing import Listing, listing

SQL = "\n\nselect\n\n    id,\n    order_id,\n    gone\nfrom orders\n"


def test_blank_lines_are_kept_and_counted():
    assert listing(SQL, 1000) == Listing(SQL.rstrip(), first_line=1)


@pytest.mark.parametrize(
    ("quoted", "line"),
    [("    gone", "    gone"), ("...om ord...", "from orders"), ("    id,", "    id,")],
)
def test_the_line_that_an_error_quotes_has_the_errors_number(quoted, line):
    shown = listing(SQL, 1000, f"Binder Error\n\n  LINE 44: {quoted}\n     ^^^")
    assert shown.error_line == 44
    assert shown.text.split("\n")[44 - shown.first_line] == line
    assert shown.lines_added == shown.first_line - 1


@pytest.mark.parametrize(
    "error",
    ["LINE 9: grant select", "LINE 9: ...id...", "LINE 9: ", "LINE 2: gone", "error line 7 at 4"],
)
def test_no_line_is_marked_on_a_guess(error):
    assert listing(SQL, 1000, error) == listing(SQL, 1000)


@given(st.integers(0, 499), st.integers(20, 9000))
def test_long_sql_keeps_the_failing_line_and_its_numbers(failing, room):
    lines = [f"column_{place}," for place in range(500)]
    shown = listing("\n".join(lines), room, f"LINE {failing + 9}: {lines[failing]}")
    kept = shown.text.split("\n")
    assert kept[shown.error_line - shown.first_line] == lines[failing]
    assert len(shown.text) <= room
    assert len(kept) + shown.lines_left_out == 500


def test_one_long_line_is_cut():
    assert listing("x" * 5000, 10).text == "xxxxxxxxxx … (shortened)"
