"""Files as instruments and programs write them give what a plain one gives."""

from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
import tifffile
from PIL import Image
from support import drawn, pictures

import wgan
from wgan import WganError
from wgan.data import ArraySource, FieldSource, ImageSource, SignalSource

RNG = np.random.default_rng(0)
STACK = RNG.integers(0, 60_000, (40, 2, 16, 16), np.uint16)
NUMBERS = RNG.normal(size=(60, 3)).round(3)
BODY = "".join(",".join(map(str, row)) + "\n" for row in NUMBERS)


@pytest.mark.parametrize(
    "flavour", [{"imagej": True}, {"ome": True}, {"imagej": True, "truncate": True}]
)
def test_a_stack_has_the_axes_that_its_file_names(flavour):
    tifffile.imwrite("two.tif", STACK, metadata={"axes": "TCYX"}, **flavour)
    np.testing.assert_array_equal(
        FieldSource("two.tif").load().train.store, np.moveaxis(STACK, 1, 3)
    )
    tifffile.imwrite("one.tif", STACK[:, 0], **flavour)
    np.testing.assert_array_equal(FieldSource("one.tif").load().train.store, STACK[:, 0])


def test_a_mask_page_is_no_channel():
    Path("tiles").mkdir()
    for index, field in enumerate(STACK[:, 0]):
        with tifffile.TiffWriter(f"tiles/{index:02}.tif") as file:
            file.write(field, metadata=None)
            file.write(np.arange(256).reshape(16, 16) >= (index == 0), subfiletype=4, metadata=None)
    np.testing.assert_array_equal(FieldSource("tiles").load().train.store, STACK[1:, 0])


@pytest.mark.parametrize(
    ("channels", "convert", "options"),
    [
        (
            3,
            lambda x: np.moveaxis(x, 2, 0).astype("u2") * 257,
            {"photometric": "rgb", "planarconfig": 2},
        ),
        (1, lambda x: 65535 - x[..., 0].astype("u2") * 257, {"photometric": "miniswhite"}),
        (1, lambda x: x[..., 0].astype("u4") * 16_843_009, {}),
        (1, lambda x: x[..., 0] / 255, {}),
    ],
    ids=["planar", "white is zero", "uint32", "float64"],
)
def test_deep_tiff_images(channels, convert, options):
    Path("a").mkdir()
    for index, image in enumerate(pictures(channels=channels)):
        tifffile.imwrite(f"a/{index:02}.tif", convert(image), **options)
    np.testing.assert_array_equal(ImageSource("a").load().train.store, pictures(channels=channels))


def save_by_brightness(names):
    for index, name in enumerate(names):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        noise = RNG.integers(0, 256, (96, 96, 3), np.uint8)
        Image.fromarray(np.where(np.arange(96)[:, None, None] < 8, np.uint8(index), noise)).save(
            name
        )


@pytest.mark.parametrize("source", [ImageSource, FieldSource])
@pytest.mark.parametrize("held_out", [["test"], ["test", "val"]])
def test_a_test_folder_is_held_out(source, held_out):
    parts = [*held_out * 10, *["train"] * 40]
    save_by_brightness(f"a/{part}/{'xy'[i // 2 % 2]}/{i:02}.png" for i, part in enumerate(parts))
    data = source("a", label=True).load()
    found = [
        {parts[int(i)] for i in split.values()[:, 0, 0, 0]}
        for split in (data.train, data.validation, data.test)
    ]
    assert found == [{"train"}, {"val" if "val" in parts else "train"}, {"test"}]
    assert len(data.test) == 10 and data.spec.classes == ("x", "y")


def test_the_stand_in_for_a_truncated_image_has_its_class():
    names = [f"a/{'xy'[index >= 60]}/{index:03}.png" for index in range(120)]
    save_by_brightness(names)
    Path(names[59]).write_bytes(Path(names[59]).read_bytes()[:5000])
    data = ImageSource("a", label=True, memory_gb=0).load()
    for split in (data.train, data.validation, data.test):
        assert ((split.values()[:, 0, 0, 0] >= 60) == split.condition().classes.numpy()).all()


def test_a_resume_notices_a_change_at_the_end_of_an_image(fit):
    save_by_brightness(f"a/{index}.bmp" for index in range(10))
    run = fit("a", "data.size=8")
    Path("a/3.bmp").write_bytes(Path("a/3.bmp").read_bytes()[:-300] + bytes(300))
    with pytest.raises(WganError, match="has changed"):
        wgan.fit(None, [f"run={run.path}", "resume=true"])


@pytest.mark.parametrize(
    ("name", "top"),
    [
        ("t.csv", "a,b,c\ns,m/s,°C\n"),
        ("t.csv", "a,b,c\nseconds,metres,kelvin\n"),
        ("t.csv", "a,b,c\n[s],,1\n"),
        ("t.dat", "a,b,c\n"),
        ("t.csv", "Model,X100\nSerial,4711\na,b,c\n"),
        ("t.csv", "Model,X100,\nSerial,4711,\n\na,b,c\nV,V,mA\n"),
        ("t.csv", "# a remark\n" * 40 + "a,b,c\n"),
        ("t.csv", '# by one, "two" or, three\na,b,c\n'),
    ],
)
def test_what_surrounds_the_header_is_skipped(name, top):
    Path(name).write_text(top + BODY)
    data = ArraySource(name).load()
    assert data.spec.names == ("a", "b", "c")
    np.testing.assert_array_equal(data.train.store, NUMBERS)
    assert list(drawn(name)[1]) == ["a", "b", "c"]


@pytest.mark.parametrize("top", ["Model,X100\nSerial,4711\nt,V\n", "t,V\ns,mV\n", "# x, y\nt,V\n"])
def test_the_header_of_two_columns(top):
    Path("t.csv").write_text(top + "".join(f"{a},{b}\n" for a, b, _ in NUMBERS))
    data = ArraySource("t.csv").load()
    assert data.spec.names == ("t", "V") and len(data.train.store) == 60


def test_dashes_under_the_header_are_units():
    Path("t.csv").write_text("a,b,c\n-,-,-\n" + BODY)
    np.testing.assert_array_equal(ArraySource("t.csv").load().train.store, NUMBERS)


def test_a_first_row_with_a_typing_error_is_not_taken_for_units():
    Path("t.csv").write_text("a,b,c\n1.5,oops,2\n" + BODY)
    with pytest.raises(WganError, match="'oops' on line 2"):
        ArraySource("t.csv").load()


def test_columns_aligned_by_spaces_and_a_header_by_its_line():
    np.savetxt("t.dat", NUMBERS, "%10.3f")
    np.testing.assert_array_equal(ArraySource("t.dat").load().train.store, NUMBERS)
    Path("t.csv").write_text("x,y,z\n1,2,3\n4,5,6\na,b,c\n" + BODY)
    np.testing.assert_array_equal(ArraySource("t.csv", header=4).load().train.store, NUMBERS)


def test_a_campbell_logger_file():
    top = '"TOA5","mast","CR1000","1","OS","CPU:p.CR1","2","Min"\n"TIMESTAMP","RECORD","T","U"\n'
    top += '"TS","RN","Deg C","m/s"\n"","","Avg","Smp"\n'
    rows = (f'"2024-01-01 00:{i:02}:00",{i + 77},{a},{b}\n' for i, (a, b, _) in enumerate(NUMBERS))
    Path("mast.dat").write_text(top + "".join(rows))
    assert SignalSource("mast.dat", window=3).load().spec.names == ("T", "U")


def test_the_products_own_header_loses_no_column():
    Path("t.csv").write_text("column_1,column_2,column_3\n" + BODY)
    assert ArraySource("t.csv").load().spec.shape == (3,)


def test_a_very_long_cell():
    frame = pd.DataFrame({"x": NUMBERS[:, 0], "note": ["a, b " * 40_000, *["short"] * 59]})
    frame.to_csv("t.csv", index=False)
    assert len(drawn("t.csv")[0].train.store) == 60


def test_a_hidden_first_sheet_is_passed_over():
    book = openpyxl.Workbook()
    hidden, shown = book.active, book.create_sheet("Data")
    for sheet, name in ((hidden, "lookup"), (shown, "value")):
        for row in [[name, "n"], *NUMBERS[:, :2].tolist()]:
            sheet.append(row)
    book.active, hidden.sheet_state = shown, "hidden"
    book.save("t.xlsx")
    assert list(drawn("t.xlsx")[1]) == ["value", "n"]


def test_big_endian_numbers_are_as_native_ones(fit):
    native = NUMBERS.astype("f4")
    for wrap in (np.asarray, lambda values: pd.DataFrame({"a": values[:, 0], "b": values[:, 1]})):
        first, second = (np.asarray(fit(wrap(x)).sample(9)) for x in (native, native.astype(">f4")))
        assert second.dtype == np.float32 and (first == second).all()
