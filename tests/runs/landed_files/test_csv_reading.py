"""A CSV file gives the right rows or a refusal, however much its source declares."""

import csv
import io
from datetime import date, datetime

import duckdb
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dbt_obs_dagster.domain.errors import InputError, ObsError
from dbt_obs_dagster.domain.project.graph import Column
from dbt_obs_dagster.runs.landed_files.into_duckdb import load_file
from dbt_obs_dagster.runs.rules.landed_files import Arrival
from dbt_obs_dagster.settings.sections.sources import Source
from tests.support.artifacts import node

HEADER = "day,channel,campaign,clicks,spend\n"
BODY = "2025-03-03,search,spring,260,117.00\n2025-03-04,search,spring,284,130.64\n"
ADS = HEADER + BODY
ROWS = [
    (date(2025, 3, 3), "search", "spring", 260, 117.0),
    (date(2025, 3, 4), "search", "spring", 284, 130.64),
]
NAMES = dict.fromkeys(HEADER.strip().split(","))
TYPED = dict(zip(NAMES, ["date", "text", "text", "integer", "double"], strict=True))
DECLARATIONS = pytest.mark.parametrize(
    "declared", [{}, {"clicks": "integer", "spend": None}, TYPED], ids=["none", "some", "all"]
)


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    """Loads a file into a new table, and gives the table's column names and rows."""
    folder = tmp_path_factory.mktemp("csv")
    # The database is named after the source's schema, which DuckDB finds ambiguous.
    database, file = folder / "raw.duckdb", folder / "file.csv"
    db = duckdb.connect(database, config={"autoinstall_known_extensions": False})

    def load(content, declared, **written_as):
        db.execute("drop table if exists raw.raw.t")
        file.write_bytes(content.encode())
        columns = tuple(Column(*column) for column in declared.items())
        table = node("source.t", source_name="raw", schema="raw", columns=columns)
        source = Source(path=str(folder), load="replace", csv=written_as)
        load_file(database, 0, table, source, Arrival("raw.t", file.name, 0, 0), file)
        loaded = db.sql("from raw.raw.t")
        return loaded.columns, loaded.fetchall()

    with db:
        yield load


def refusal(load, content, declared):
    with pytest.raises(InputError) as refused:
        load(content, declared)
    return str(refused.value)


@DECLARATIONS
@pytest.mark.parametrize(
    "saved",
    [
        "Ad spend\n" + ADS.replace(",", ";"),
        "Ad spend,,,,\n,,,,\n" + ADS + ",,,,\n",
        "sep=|\r\n" + ADS.replace(",", "|").replace("\n", "\r\n"),
    ],
)
def test_titles_and_delimiters_change_nothing(load, saved, declared):
    assert load(saved, declared) == (list(NAMES), ROWS)


@pytest.mark.parametrize(
    ("saved", "declared", "cause"),
    [
        ("name\nSmith, John\nDoe, Jane\n", {}, "could be row 1 or row 2"),
        ("name\n\nSmith, John\nDoe, Jane\n", {}, "could be row 1 or row 3"),
        ("email\na@x.com\nb@x.com|c@x.com\n", {}, "could be row 1 or row 3"),
        ("name\nSmith, John\nDoe, Jane\n", {"name": None}, "row 2 does not have as many fields"),
        ("a;b,c\nd;e,f\n", {}, "row 1 can be split at ',' or at ';'"),
        (BODY, {}, "row 1 should be the header, but its field 1 looks like data"),
        (BODY, NAMES, "lacks the column(s) day"),
        (BODY + HEADER, TYPED, "row 1 looks like data, and is above the header in row 3"),
        ("a,b\nx,y\na,b\nz,w\n", {}, "row 3 repeats the header"),
        (HEADER, NAMES, "no rows to show the type of column 'day'"),
    ],
)
def test_a_doubtful_header_is_refused(load, saved, declared, cause):
    assert cause in refusal(load, saved, declared)


@pytest.mark.parametrize(
    ("saved", "declared", "columns", "rows"),
    [
        ("email\na@x\nb@x|c@x\n", {"email": None}, ["email"], [("a@x",), ("b@x|c@x",)]),
        ('name\n"Smith, John"\n', {}, ["name"], [("Smith, John",)]),
        ("People\nname,city\nAna,Rome\n", {"city": None}, ["name", "city"], [("Ana", "Rome")]),
        ("People,\nname,city\nAna,Rome\n", {}, ["name", "city"], [("Ana", "Rome")]),
        ("name;cost, net\nAna;2\n", {}, ["name", "cost_net"], [("Ana", 2)]),
        ('#,"Spend\nUSD"\n1,2\n', {}, ["#", "spend_usd"], [(1, 2)]),
        ("sku,2025\n12,3\n", {"sku": "text", "2025": None}, ["sku", "2025"], [("12", 3)]),
    ],
)
def test_declared_columns_or_a_clear_layout_settle_the_header(load, saved, declared, columns, rows):
    assert load(saved, declared) == (columns, rows)


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (
            ["1.5", "N/A", "N/A", "N/A"],
            "row 3, column 'x': its value does not fit DOUBLE (and 2 more)",
        ),
        (["130.64", "117,00"], "row 3, column 'x': its value does not fit DOUBLE"),
        (["117,00"], "csv.decimal_separator"),
        (["$1,200.50", "12%"], "data_type: text"),
        (["1", "NaN"], "its value does not fit"),
        (["01/02/2026"], "csv.date_format"),
        (["3 Mar 2025"], "csv.date_format"),
        (["01/02/2026 10:00"], "csv.timestamp_format"),
        (["2026-02-01", "soon"], "row 3, column 'x': its value does not fit DATE"),
    ],
)
def test_a_stray_value_does_not_make_a_column_text(load, values, cause):
    saved = "x\n" + "".join(f'"{value}"\n' for value in values)
    assert cause in refusal(load, saved, {})


@pytest.mark.parametrize(
    ("values", "written_as", "read"),
    [
        (["007", "10115"], {}, ["007", "10115"]),
        (["spring", "autumn", "2024"], {}, ["spring", "autumn", "2024"]),
        (["10.0.0.1", "v2"], {}, ["10.0.0.1", "v2"]),
        (["+1.5", "-2e3"], {}, [1.5, -2000.0]),
        (["117,00", "2"], {"decimal_separator": ","}, [117.0, 2.0]),
        (["Sun 1 Feb 2026"], {"date_format": "%a %d %b %Y"}, [date(2026, 2, 1)]),
        (["01.02.2026"], {"date_format": "%d.%m.%Y"}, [date(2026, 2, 1)]),
        (["2026-02-01T10:00:00+02:00"], {}, [datetime.fromisoformat("2026-02-01T08:00")]),
    ],
)
def test_a_column_with_no_declared_type_takes_the_one_that_fits(load, values, written_as, read):
    saved = "x\n" + "".join(f'"{value}"\n' for value in values)
    assert repr([value for (value,) in load(saved, {}, **written_as)[1]]) == repr(read)


@DECLARATIONS
def test_a_row_of_totals_is_refused_whatever_is_declared(load, declared):
    assert "row 4 looks like a row of totals" in refusal(load, ADS + ",Total,,544,247.64", declared)


@pytest.mark.parametrize(
    ("saved", "row"),
    [
        (ADS + ",,,544,247.64\n", 4),
        (ADS + ",Total: search,,500,200\n,Grand total,,900,300\n", 5),
        (HEADER + ",,,544,247.64\n" + BODY, 2),
        ("region,sales\nnorth,3.33\nsouth,3.33\nTOTAL,6.67\n", 4),
        ("region,shop,sales\nn,a,1\ns,b,5\ne,c,2\nYhteensä,,8\n", 5),
    ],
)
def test_totals_as_reports_write_them(load, saved, row):
    assert f"row {row} looks like a row of totals" in refusal(load, saved, {})


@pytest.mark.parametrize(
    ("saved", "last"),
    [
        ("customer,sales\nShell,10\nBP,20\nTotal,25\n", ("Total", 25)),
        ("id,name\n1,a\n2,b\n3,\n", (3, None)),
        ("region,sales\nnorth,10\nsouth,20\neast,30\n", ("east", 30)),
        ("region,sales\nnorth,10\nsouth,20\n,7\n", (None, 7)),
    ],
)
def test_data_with_one_sign_of_a_total_is_loaded(load, saved, last):
    assert load(saved, {})[1][-1] == last


def test_a_bad_declared_type_is_no_fault_of_the_file(load):
    with pytest.raises(ObsError, match="bad data_type: 'intger'") as raised:
        load(ADS, {"clicks": "intger", "spend": None})
    assert not isinstance(raised.value, InputError)


words = st.text("ab,;|\t\"' \n", max_size=5).map(lambda text: f"x{text}x")


@settings(max_examples=40)
@given(st.integers(1, 3), st.sampled_from(",;\t|"), st.booleans(), st.data())
def test_what_a_csv_writer_wrote_is_read_back_or_refused(load, width, delimiter, declare, data):
    names = ["one", "two", "three"][:width]
    rows = data.draw(st.lists(st.tuples(*[words] * width), min_size=1, max_size=3))
    saved = io.StringIO()
    # With one column, nothing in the file could show a delimiter other than the comma.
    csv.writer(saved, delimiter=delimiter if width > 1 else ",").writerows([names, *rows])
    try:
        assert load(saved.getvalue(), dict.fromkeys(names if declare else ())) == (names, rows)
    except InputError as error:
        assert (declare, width, "its header could be row 1" in str(error)) == (False, 1, True)
