"""A small file that expands past a limit is told so, and is not called damaged."""

import gzip
import struct
import zipfile
import zlib
from datetime import UTC, datetime

import h5py
import numpy as np
import openpyxl
import pyarrow
import pynwb
import pytest
from PIL import Image
from pyarrow import parquet
from scipy import io, sparse

import mechinterp as mi
from mechinterp.readers.images import archives
from mechinterp.readers.recordings import mat_files
from mechinterp.readers.tables import delimited

ODS = """<document xmlns:t="urn:oasis:names:tc:opendocument:xmlns:table:1.0"><t:table>
<t:table-row t:number-rows-repeated="1000000"><t:table-cell t:number-columns-repeated="{}">
<p>{}</p></t:table-cell></t:table-row></t:table></document>"""


def assert_over_the_limit(read, path):
    with pytest.raises(mi.UsageError, match="over the limit") as refusal:
        read(path)
    message = str(refusal.value).replace(str(path), "")
    assert not any(word in message for word in ("damaged", "truncated", "not a readable"))


@pytest.mark.parametrize("is_category", [False, True])
def test_one_long_text_repeated_in_parquet(is_category, tmp_path):
    column = pyarrow.DictionaryArray.from_arrays(np.zeros(10**6, np.int32), ["x" * 100_000])
    table = pyarrow.table({"note": column})
    parquet.write_table(table, tmp_path / "t", compression="zstd", store_schema=is_category)
    assert_over_the_limit(mi.read_table, tmp_path / "t")


def test_gzip_counts_all_its_members(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "MAX_BYTES", 100_000)
    (tmp_path / "t").write_bytes(gzip.compress(b"1,2\n" * 30_000) + gzip.compress(b"1,2\n"))
    assert_over_the_limit(mi.read_table, tmp_path / "t")


def test_a_far_cell_in_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["A2"] = "y", 1
    book.active["ALL1000000"].number_format = "0.0"
    book.save(tmp_path / "t.xlsx")
    assert len(mi.read_table(tmp_path / "t.xlsx").frame) == 1  # a format alone takes no room
    book.active["ALL1000000"] = 2
    book.save(tmp_path / "t.xlsx")
    assert_over_the_limit(mi.read_table, tmp_path / "t.xlsx")


@pytest.mark.parametrize(
    "members",
    [
        {"mimetype": "", "content.xml": ODS.format(1000, "1")},
        {"mimetype": "", "content.xml": ODS.format(1, "x" * 30_000)},
        {
            "[Content_Types].xml": "",
            "xl/sharedStrings.xml": f"<sst><si><t>{'x' * 30_000}</t></si></sst>",
            "xl/worksheets/sheet1.xml": '<c t="s"><v>0</v></c>' * 40_000,
        },
    ],
)
def test_repeats_in_a_workbook(members, tmp_path):
    with zipfile.ZipFile(tmp_path / "t", "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    assert_over_the_limit(mi.read_table, tmp_path / "t")


def test_the_compressed_parts_of_a_set_count_together(tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "host_memory", lambda: 20_000)
    for part in range(3):
        pixels = np.zeros((100, 8, 8), np.uint8)
        np.savez_compressed(tmp_path / f"part{part}.npz", X=pixels, Y=np.arange(100) % 2)
    assert len(mi.read_images(tmp_path / "part0.npz").train) == 80
    assert_over_the_limit(mi.read_images, tmp_path)


@pytest.mark.parametrize("side", [11_000, 50_000])
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_a_vast_picture(side, tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
        Image.new("L", (8, 8)).save(file := tmp_path / name / "0.png")
        content = file.read_bytes()
        header = b"IHDR" + struct.pack(">II", side, side) + content[24:29]
        file.write_bytes(content[:12] + header + zlib.crc32(header).to_bytes(4) + content[33:])
    assert_over_the_limit(mi.read_images, tmp_path)


def test_a_mat_file_counts_the_variables_that_are_read(tmp_path, monkeypatch):
    monkeypatch.setattr(mat_files, "MAX_BYTES", 100_000)
    large, labels = np.zeros((2, 10_000)), {"day": 1, "odor": np.array(["a", "b"], object)}
    content = {"lfp": large, "raster_data": np.ones((2, 9)), "raster_labels": labels}
    io.savemat(file := tmp_path / "1.mat", content, do_compression=True)
    assert len(mi.read_recordings(file).sessions) == 1
    for change in (
        {"raster_data": large},
        {"raster_data": sparse.csc_array((20_000, 9))},
        {"raster_labels": labels | {"trace": large}},
    ):
        io.savemat(file, content | change, do_compression=True)
        assert_over_the_limit(mi.read_recordings, file)


def test_a_unit_of_a_billion_spikes(tmp_path):
    nwb = pynwb.NWBFile("test", "test", datetime(2024, 3, 1, tzinfo=UTC))
    nwb.add_trial(0.0, 1.0)
    nwb.add_unit(spike_times=[0.5])
    with pynwb.NWBHDF5IO(path := tmp_path / "a.nwb", "w") as file:
        file.write(nwb)
    with h5py.File(path, "r+") as file:
        units = file["units"]
        spikes, index = (
            dict(units.pop(name).attrs) for name in ("spike_times", "spike_times_index")
        )
        units.create_dataset("spike_times", (10**9,), float, chunks=True).attrs.update(spikes)
        index["target"] = units["spike_times"].ref
        units.create_dataset("spike_times_index", data=np.uint32([10**9])).attrs.update(index)
    assert_over_the_limit(lambda each: mi.read_recordings(each, event="start_time"), path)
