import pytest
from shipped_tools import get_error

PLANNED = "Planned\nteam,staff\nred,11\nblue,6\ngreen,2\n"


@pytest.mark.parametrize("separator", ["\n", ""])
def test_titled_tables_with_same_header_are_separate(write_file, load_tables, query_value, separator):
    load_tables(write_file("t.csv", f"{PLANNED}{separator}Hired\nteam,staff\nred,4\nblue,1\n"))
    assert query_value("SELECT sum(staff) FROM planned") == 19
    assert query_value("SELECT sum(staff) FROM hired") == 5
    assert "There is no table t" in get_error("sql", "SELECT sum(staff) FROM t")


@pytest.mark.parametrize("row_count", [3, 3000])
def test_largest_table_gets_sheet_name(write_workbook, load_tables, query_value, row_count):
    rows = [["team", "staff"], *(["red", 7] for _ in range(row_count * 3))]
    rows += [[], ["office", "desks", "rooms"], ["north", 40, 3], ["south", 25, 8]]
    load_tables(write_workbook("t.xlsx", Sheet1=rows))
    assert query_value("SELECT sum(staff) FROM t") == 21 * row_count
    assert query_value("SELECT sum(desks) FROM t_2") == 65


@pytest.mark.parametrize("header", ["team,staff", "office,desks"])
def test_untitled_second_table_blocks_aggregates(write_file, load_tables, query_value, header):
    load_tables(write_file("t.csv", f"team,staff\nred,11\nblue,6\n\n{header}\nnorth,4\n"))
    assert "line 5 may be the header of another table" in get_error("sql", "SELECT sum(TRY_CAST(staff AS INT)) FROM t")
    assert query_value("SELECT count(*) FROM t WHERE team = 'red'") == 1


@pytest.mark.parametrize("second_table", ["Hired,\nteam,city\n", "\nOffices,\nsite,country\n"])
def test_possible_title_blocks_aggregates(write_file, load_tables, second_table):
    load_tables(write_file("t.csv", f"team,city\nred,Bern\nblue,Graz\n{second_table}north,Malta\n"))
    assert "may be the header of another table" in get_error("sql", "SELECT count(*) FROM t")


def test_short_table_above_wider_table_is_kept(write_file, load_tables, query_value):
    load_tables(
        write_file("t.csv", "team,staff,cars\nred,11,2\n\nsite,desks,rooms,floors\nnorth,40,3,1\nsouth,25,8,2\n")
    )
    assert query_value("SELECT staff FROM t_1") == 11
    assert query_value("SELECT sum(desks) FROM t") == 65


def test_repeated_page_title_continues_table(write_file, load_tables, query_value):
    load_tables(write_file("t.csv", f"{PLANNED}\n{PLANNED}"))
    assert query_value("SELECT sum(staff) FROM t") == 38


def test_side_by_side_tables_are_separate(write_file, load_tables, query_value):
    load_tables(write_file("t.csv", "team,staff,,office,desks\nred,11,,north,40\nblue,6,,south,25\ngreen,2,,,\n"))
    assert query_value("SELECT count(*) FROM t") == 3
    assert query_value("SELECT count(*) FROM t_2") == 2


@pytest.mark.parametrize(
    "header",
    [
        "team,In,In,Out,Out\n,2021,2022,2021,2022",
        "team,In,,Out,\n,2021,2022,2021,2022",
        ",In,,Out,\nteam,2021,2022,2021,2022",
        "team,In,In,Out,Out\nteam,2021,2022,2021,2022",
    ],
)
def test_second_header_row_of_years_is_not_data(write_file, load_tables, query_value, header):
    load_tables(write_file("t.csv", f"{header}\nred,5,8,1,6\nblue,2,3,9,4\n"))
    assert query_value("SELECT sum(in_2022 + out_2021) FROM t WHERE team <> ''") == 21
    assert query_value("SELECT count(*) FROM t") == 2


def test_unlabelled_first_row_is_data(write_file, load_tables, query_value):
    load_tables(write_file("t.csv", "name,born,joined\n,1990,2015\nAda,1985,2011\nBen,1979,2003\n"))
    assert query_value("SELECT count(*) FROM t") == 3


def test_time_range_is_not_utc_offset(write_file, load_tables, query_value):
    load_tables(write_file("t.csv", "room,slot\nA,2026-03-01 10:00-12:00\nB,2026-03-02 08:30-11:00\n"))
    assert query_value("SELECT slot FROM t WHERE room = 'A'") == "2026-03-01 10:00-12:00"
