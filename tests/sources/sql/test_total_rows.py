import random

import pytest
from shipped_tools import get_error

SUM_QUERY = "SELECT sum(qty) FROM t"


@pytest.fixture
def load_rows(write_file, load_tables):
    return lambda rows, **settings: load_tables(write_file("t.csv", rows.replace("|", "\n") + "\n"), **settings)


@pytest.mark.parametrize(
    ("rows", "total"),
    [
        ("item;qty|pen;5,00 €|ink;6,00 €|Total;11,00 €", 11),
        ("item,qty|pen,10|ink,20|Summe,30", 30),
        ("item,qty|pen,10|ink,20|合计,30", 30),
        ("item,qty|pen,13|ink,24|,37", 37),
        ("item,qty|pen,10|ink,20|Total sales,30", 30),
        ("item,qty|pen,4|Total,4", 4),
        ("item,qty|Total,35|pen,10|ink,20|cap,5", 35),
        ("item,qty|pen,10|ink,20|Total,30|Average,15", 30),
        ("item,qty|pen,33.3|ink,33.3|cap,33.3|Total,100.0", 99.9),
        ("year,qty|2021,11|2022,20|Σύνολο,31", 31),
        ("area,shop,qty|North,Al,10|North,Bo,20|North Total,,30|South,Cy,5|South Total,,5", 35),
        ("area,shop,qty|North,Al,10|North,Bo,20|North Σ,,30|South,Cy,5|South Σ,,5|Grand total,,35", 35),
        ("item,price,qty|pen,2,10|ink,3,21|Subtotal,,31|cap,1,4|pad,1,5|Subtotal,,9|Total,,40", 40),
        ("item,shop,qty|pen,Al,10|ink,Bo,20|Total,,99", 30),
        ("item,qty|pen,10|ink,20|cap,5|Total,30", 35),
    ],
)
def test_total_rows_are_dropped_with_warning(load_rows, query_value, caplog, rows, total):
    load_rows(rows)
    assert query_value(SUM_QUERY) == total
    assert "left out as a row of totals" in caplog.text


@pytest.mark.parametrize("label", ["Total", ""])
def test_long_table_total_is_dropped(load_rows, query_value, label):
    load_rows("item,qty|" + "pen,3|" * 30_000 + f"{label},90000")
    assert query_value(SUM_QUERY) == 90_000


def test_column_is_retyped_after_dropping_total(load_rows, query_value):
    load_rows("id,qty|9,10|10,20|Total,30")
    assert query_value("SELECT max(id) FROM t") == 10


@pytest.mark.parametrize(
    ("rows", "total"),
    [
        ("name,qty|Ann,10|Bob,20|Cy,30", 60),
        ("name,qty|Spring,10|Autumn,20|Summer,30", 60),
        ("name,qty|Ann,13|Bob,24|Cy,37|Di,5", 79),
        ("name,qty|Shell,380|Total,200|BP,240", 820),
        ("name,qty|Shell,380|BP,240|Total,200", 820),
        ("film,year,qty|Heat,1991,1|Big,1989,2|Total Recall,1990,4|Mean Girls,1990,8", 15),
        ("film,by,qty|Heat,Mann,10|Big,Marshall,20|Total Recall,Verhoeven,30", 60),
        ("film,note,year,qty|Heat,x,1990,5|Sum of Us,,1990,4|Big,y,1991,1", 10),
        ("name,qty|Ann,5|,5|Bob,3", 13),
        ("name,qty|Ann,10|,20|,30|Bob,1", 61),
        ("name,note,qty|Ann,x,10|Bob,y,20|Cy,,30", 60),
    ],
)
def test_coincidental_sums_are_kept(load_rows, query_value, rows, total):
    load_rows(rows)
    assert query_value(SUM_QUERY) == total


@pytest.mark.parametrize(("last_row", "sum_with_last_row"), [("Σύνολο,1638", 3276), ("Total,2000", 3638)])
def test_ambiguous_total_blocks_only_dependent_queries(load_rows, query_value, last_row, sum_with_last_row):
    rows = f"name,qty|Ann,1200|Bob,341|Cy,97|{last_row}"
    load_rows(rows)
    assert all(part in get_error("sql", SUM_QUERY) for part in ("line 5", "tools.sql.totals"))
    assert query_value("SELECT min(qty) FROM t") == 97
    assert query_value(f"SELECT qty FROM t WHERE name = '{last_row.split(',')[0]}'") == sum_with_last_row - 1638
    for setting, total in (("skip", 1638), ("keep", sum_with_last_row)):
        load_rows(rows, totals=setting)
        assert query_value(SUM_QUERY) == total


@pytest.mark.parametrize(
    ("rows", "row_count"),
    [
        ("grade,qty|High,4|Fair,12|Average,8|Low,1", 4),
        ("grade,qty|High,4|Fair,12|Average,8", 3),
        ("firm,qty|Shell,1|BP,2|Total,3|Eni,9", 4),
        ("film,qty|Heat,10|Big,20|Total Recall,30", 3),
        ("item,kind,qty|Tea,drink,2|Tea towel,,2|Bun,food,5", 3),
        ("item,kind,qty|Bun,food,1|Tea,drink,2|Tea towel,,3|Jam,food,5", 4),
        ("band,qty|Blur,10|Oasis,20|Sum 41,30", 3),
        ("name,qty|Ann,1|Bob,2|,3", 3),
        ("name,qty|Ann,1|Bob,2|,3|Cy,7", 4),
    ],
)
def test_weak_evidence_never_drops_row(load_rows, query_value, rows, row_count):
    load_rows(rows)
    assert "may be a row of totals" in get_error("sql", "SELECT count(*) FROM t")
    assert query_value("SELECT count(*) > 1 FROM t") is True
    load_rows(rows, totals="keep")
    assert query_value("SELECT count(*) FROM t") == row_count


def test_random_rows_are_never_dropped(write_file, load_tables, query_value, tmp_path):
    generator = random.Random(1)
    sizes = []
    for number in range(60):
        rows = [
            f"n{index},{generator.choice(['x', 'y', ''])},{generator.randint(0, 4)}"
            for index in range(generator.randint(2, 8))
        ]
        write_file(f"t{number}.csv", "name,note,qty\n" + "\n".join(rows))
        sizes.append(len(rows))
    load_tables(tmp_path)
    counts = " UNION ALL ".join(f"SELECT {number}, count(*) FROM t{number}" for number in range(60))
    assert [row["n"] for row in query_value(f"FROM ({counts}) AS u(t, n) ORDER BY t")] == sizes
