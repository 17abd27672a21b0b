"""A TIFF file's own axes, scale and pixel size."""

import numpy as np
import pytest
import tifffile
from support import write_ome_slices

import wgan
from wgan.data import FieldSource, ImageSource

BANDS = np.random.default_rng(0).integers(100, 4000, (6, 48, 48), np.uint16)
CROPS = "data=fields", "data.window=8"


def geotiff(name, values, scale=0.001, offset=0.0, side=30.0, unit="mm"):
    items = {"scale": scale, "offset": offset, "unittype": unit}
    text = "".join(f'<Item name="{k}" sample="0" role="{k}">{v}</Item>' for k, v in items.items())
    tags = [
        (42112, "s", 0, f"<GDALMetadata>{text}</GDALMetadata>"),
        (33550, "d", 3, (side, side, 0)),
    ]
    tifffile.imwrite(name, values, extratags=tags, photometric="minisblack")
    return name


@pytest.mark.parametrize(
    "options",
    [
        {"planarconfig": "separate", "photometric": "minisblack", "metadata": None},
        {"imagej": True, "metadata": {"axes": "CYX"}},
        {"ome": True, "metadata": {"axes": "CYX"}},
    ],
)
def test_six_bands_are_one_field_also_in_our_own_output(fit, options):
    tifffile.imwrite("six.tif", BANDS, **options)
    run = fit("six.tif", *CROPS)
    run.write_samples("out.tif", 1, size=[48, 48])
    for name, expected in (
        ("six.tif", np.moveaxis(BANDS, 0, 2)),
        ("out.tif", run.sample(1, size=[48, 48])[0]),
    ):
        (field,) = FieldSource(name, window=8).load().train.store.fields
        np.testing.assert_array_equal(field, expected)


def test_slices_that_each_describe_the_whole_stack_give_their_own_plane(caplog):
    scan = np.random.default_rng(0).integers(1, 255, (16, 24, 24), np.uint8)
    write_ome_slices(scan)
    data = FieldSource("scan", window=8, volume=True).load()
    np.testing.assert_array_equal(data.train.store.fields[0][..., 0], scan)
    assert data.spec.reading["pixel_size"] == (0.5, 0.5)
    for source in (FieldSource("scan"), ImageSource("scan"), FieldSource("scan/z00.ome.tif")):
        np.testing.assert_array_equal(source.load().train.store.squeeze(), scan)
    assert not caplog.records


def test_a_geotiffs_scale_and_pixel_size_are_kept(fit):
    run = wgan.load(fit(geotiff("map.tif", BANDS[0], offset=-1.5), *CROPS).path)
    run.write_samples("out.tif", 1, size=[48, 48])
    with tifffile.TiffFile("out.tif") as file:
        assert file.pages[0].tags[33550].value == (30, 30, 0)
        text = file.pages[0].tags[42112].value
    assert all(part in text for part in ('"scale">0.001<', '"offset">-1.5<', '"unittype">mm<'))


@pytest.mark.parametrize("volume", [False, True])
def test_an_imagej_stacks_pixel_size_is_kept(fit, volume):
    said = {"axes": "ZYX", "unit": "micron", "spacing": 0.7}
    tifffile.imwrite(
        "scan.tif", np.tile(BANDS, (4, 1, 1)), imagej=True, resolution=(4, 4), metadata=said
    )
    run = fit("scan.tif", *CROPS, f"data.volume={volume}", "train.batch_size=2")
    run.write_samples("out.tif", 2)
    with tifffile.TiffFile("out.tif") as file:
        assert file.pages[0].resolution == (4, 4)
        assert (file.imagej_metadata["unit"], file.imagej_metadata["spacing"]) == ("um", 0.7)
        np.testing.assert_array_equal(file.asarray(), run.sample(2))


def test_a_given_file_is_read_in_the_runs_units(fit):
    run = fit(geotiff("map.tif", BANDS[0]), *CROPS, "data.gaps=true")
    piece = BANDS[1, :16, :16]
    found = run.sample(1, given=geotiff("finer.tif", piece * 10, scale=0.0001))
    np.testing.assert_allclose(found[0, 0], piece)
    with pytest.raises(wgan.WganError, match="pixels of 10, and the run has pixels of 30"):
        run.sample(1, given=geotiff("small.tif", piece, side=10))
    with pytest.raises(wgan.WganError, match="is in inch, and the run is in mm"):
        run.sample(1, given=geotiff("inches.tif", piece, unit="inch"))
