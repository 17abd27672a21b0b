from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import outside_data, people

from wgan import WganError
from wgan.data import TableSource

HEADER = ["größe", "pay", "day", "town"]
ROWS = [["1.5", "1234.5", "2024-01-31", "Zürich"], ["", "20", "2024-02-01", "Köln, Süd"]] * 5


def text(separator=",", end="\n", change=lambda cell: cell):
    def quoted(cell):
        return f'"{cell}"' if separator in cell else cell

    return "".join(
        separator.join(quoted(change(cell)) for cell in row) + end for row in [HEADER, *ROWS]
    )


def spelled(changes, separator=","):
    return text(separator, change=lambda cell: changes.get(cell, cell))


def columns_of(path, **options):
    source = TableSource(**options)
    return source._infer(source._open(Path(path)))


def read(content, **options):
    Path("t.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    columns, values = columns_of("t.csv", **options)
    return [(c.name, c.kind, c.categories) for c in columns], values


@pytest.mark.parametrize(
    "content",
    [
        *(text(separator) for separator in ";\t|"),
        *(text(end=end) for end in ("\r\n", "\r", "\n\n", "\n,,,\n", ",\n")),
        *(text().encode(name) for name in ("utf-8-sig", "utf-16", "cp1252")),
        *(title + text() for title in ("Report 2024\n\n", "Report,,,\nby us,,,\n", "sep=,\n")),
        text(change=lambda cell: f" {cell} "),
        spelled({"Zürich": "Zu\u0308rich", "20": "２０", "": "#DIV/0!"}),
        *(spelled({"": missing}) for missing in ("NA", "n/a", "NULL", "?", "-", "#N/A")),
        spelled({"1.5": "1,5", "1234.5": "1.234,5"}, ";"),
        spelled({"1.5": "1,5", "1234.5": "1\u00a0234,5"}, "\t"),
        spelled({"1234.5": "$1,234.50", "20": "$20"}),
        spelled({"2024-01-31": "31.01.2024", "2024-02-01": "01.02.2024"}),
        spelled({"2024-01-31": "1/31/24", "2024-02-01": "2/1/24"}),
        spelled({"2024-01-31": "Jan 31, 2024", "2024-02-01": "1-Feb-2024"}),
        spelled({"2024-01-31": "2024/01/31 00:00"}),
    ],
    ids=lambda content: repr(content[:70]),
)
def test_a_messy_file_reads_like_the_clean_one(content):
    columns, values = read(content)
    kinds = ["continuous", "continuous", "date", "category"]
    assert columns == list(zip(HEADER, kinds, [[], [], [], ["Köln, Süd", "Zürich"]], strict=True))
    np.testing.assert_array_equal(
        values, [[1.5, 1234.5, 1706659200, 1], [np.nan, 20, 1706745600, 0]] * 5
    )


@pytest.mark.parametrize(
    ("content", "message", "options", "first"),
    [
        (
            "d,k\n01/02/2024,a\n03/04/2024,b\n",
            "'d'.*data.day_first",
            {"day_first": True},
            1706745600,
        ),
        ("n;k\n1.234;a\n5.678;b\n", "'n'.*data.decimal", {"decimal": "comma"}, 1234),
        ('n,k\n1.234,"1,5"\n5.678,"2,5"\n', "'n'.*data.decimal", {"decimal": "comma"}, 1234),
        ("1,2\n3,4\n", "data.header", {"header": False}, 1),
        ("n,k\n" + "1,a\n" * 9 + "oops,b\n", "'oops' on line 11", {"missing": ["oops"]}, 1),
    ],
)
def test_doubt_names_the_option_that_settles_it(content, message, options, first):
    with pytest.raises(WganError, match=message):
        read(content)
    assert read(content, **options)[1][0, 0] == first


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (text() + "1,2\n", "line 12, has 2 cells"),
        (text() + "1,2,3,4,5\n", "line 12, has 5 cells"),
        (text() + '1,2,3,"open\n1,2,3,4\n', "line 12"),
        ("k,n\na,1\nb,2\nTotal,3\n", "line 4, is a row of totals"),
        ("k,n\na,1\nb,2\nc,about 3\n", "'about 3' on line 4"),
        ("a,a\n1,2\n", "Two columns"),
        ("a,b\n", "no rows"),
        ("a,b\n1,x\ninf,y\n", "finite"),
        ("a,b\n$1,x\n€2,y\n", "mixes the units"),
        (",".join(f"c{i}" for i in range(1001)) + "\n" + "1," * 1000 + "1\n", "limits"),
    ],
    ids=range(10),
)
def test_bad_tables(content, message):
    with pytest.raises(WganError, match=message):
        read(content)


def test_too_many_rows(monkeypatch):
    monkeypatch.setattr("wgan.data._files.tables.sheet.MAX_ROWS", 5)
    with pytest.raises(WganError, match="limits"):
        read(text())


def test_types_are_inferred_alike_in_every_format():
    frame = people(60)
    frame.to_csv("t.csv", index=False)
    frame.to_parquet("t.parquet")
    with pd.ExcelWriter("t.xlsx") as book:
        frame.to_excel(book, index=False, startrow=2)
        for cell in book.sheets["Sheet1"]["D"]:
            cell.data_type = "s"  # Text, although it starts with "=".
    read = [columns_of(f"t.{suffix}") for suffix in ("csv", "parquet", "xlsx")]
    kinds = "identifier continuous integer category integer category boolean date constant"
    for columns, values in read:
        assert [column.kind for column in columns] == kinds.split()
        assert columns[5].categories == ["00501", "01234", "90210"]
        np.testing.assert_array_equal(values, read[0][1])


def test_types_can_be_overridden():
    assert read(text(), types={"pay": "category"})[0][1] == ("pay", "category", ["1234.5", "20"])
    with pytest.raises(WganError, match="Did you mean pay"):
        read(text(), types={"pey": "category"})


def test_adult_and_penguins():
    adult = TableSource(str(outside_data("adult-train.csv"))).load()
    assert len(adult.train.store) == 32_561 and "follows from education" in "".join(adult.notes)
    columns = TableSource(str(outside_data("penguins_raw.csv"))).load().codec.columns
    kinds = {column.name: column.kind for column in columns}
    names = "Individual ID", "Comments", "Date Egg", "Stage", "Species"
    assert [kinds[name] for name in names] == [
        "identifier",
        "category",
        "date",
        "constant",
        "category",
    ]
