import csv
import datetime
import resource

import numpy as np
import openpyxl
import pandas as pd
import pytest

from kagkeras import read_table, write_table
from kagkeras.errors import InputError


def read(folder, content):
    file = folder / "table.csv"
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(file)


@pytest.mark.parametrize(
    "text",
    [
        "path,label\nimg/é.jpg,007\nimg/b.jpg,NA\n",
        "\ufeffpath;label\r\nimg\\é.jpg;007\r\nimg\\b.jpg;NA",
        "path\tlabel\rimg/é.jpg\t007\rimg/b.jpg\tNA\r",
        'Field survey, 2024\n\n Path , LABEL ,,\nimg/é.jpg , 007,,\n,,,\n"img/b.jpg", "NA",,\n\n',
        'sep=;\n"label";"path"\n"007";"img/é.jpg"\n"NA";"img/b.jpg"\n',
        ",path,label\n0,img/é.jpg,007\n1,img/b.jpg,NA\n",
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    table = read(tmp_path, text)
    assert sorted(table.columns) == ["label", "path"]
    assert table["path"].tolist() == [str(tmp_path / "img/é.jpg"), str(tmp_path / "img/b.jpg")]
    assert table["label"].tolist() == ["007", "NA"]


def test_rows_are_numbered_as_in_a_spreadsheet(tmp_path):
    table = read(tmp_path, 'Title\npath,label\n/a.jpg,"two\nlines"\n\n/b.jpg\n')
    assert table.index.tolist() == [3, 5]
    assert table["path"].tolist() == ["/a.jpg", "/b.jpg"]
    assert table["label"].isna().tolist() == [False, True]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no header row with a 'path' column"),
        ("name,label\na,b", "begins 'name,label'"),
        ("path,label\na.jpg,rust, early", "more cells .* in row 2"),
        ("path,label,\na.jpg,rust, early", "more cells .* in row 2"),
        ('path,label\na.jpg,"rust\nb.jpg,spot', "row 2 is malformed"),
        ("path,label,Label\na,b,c", "more than one column named 'label'"),
        ("path,label\né.jpg,a".encode("cp1252"), "not UTF-8"),
    ],
)
def test_what_is_ambiguous_is_named(tmp_path, content, message):
    with pytest.raises(InputError, match=f"table.csv.*{message}"):
        read(tmp_path, content)


@pytest.mark.parametrize("seed", range(20))
def test_any_written_table_reads_back(tmp_path, seed):
    rng = np.random.default_rng(seed)
    letters = list(',;\t =0é葉"\n')
    labels = ["<" + "".join(rng.choice(letters, 6)) + ">" for _ in range(9)]
    with (tmp_path / "table.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter=",;\t"[seed % 3], quoting=seed % 2)
        writer.writerows([["path", "label"], *([f"{i}.jpg", x] for i, x in enumerate(labels))])
    assert read_table(tmp_path / "table.csv")["label"].tolist() == labels


def workbook(file, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return book


def test_a_workbook_and_decimal_commas_read_like_the_clean_table(tmp_path):
    clean = read(tmp_path, "T\n\npath,label,start,date\na/b.wav,007,1.5,2021-04-13\nc.wav,NA,2,\n")
    german = "T\n\nPath;Label;Start;Date\na\\b.wav;007;1,5;13.04.2021\nc.wav;NA;2;\n"
    pd.testing.assert_frame_equal(read(tmp_path, german), clean)
    rows = [["T"], [], ["Path ", "Label", "Start", "Date"]]
    rows += [["a\\b.wav", 7, 1.5, datetime.date(2021, 4, 13)], ["c.wav", "NA", 2]]
    book = workbook(tmp_path / "t.xlsx", Notes=[["Read me"]], Labels=rows)
    book["Labels"]["B4"].number_format = "000"
    book.save(tmp_path / "t.xlsx")
    pd.testing.assert_frame_equal(read_table(tmp_path / "t.xlsx"), clean)


def test_a_workbook_with_two_tables_needs_a_choice(tmp_path):
    workbook(tmp_path / "t.xlsx", May=[["path"], ["/a"]], June=[["path"], ["/b"]])
    with pytest.raises(InputError, match="'May', 'June' each hold a table"):
        read_table(tmp_path / "t.xlsx")
    assert read_table(tmp_path / "t.xlsx", sheet="June")["path"].tolist() == ["/b"]
    (tmp_path / "t.xlsx").write_text("path\n/a")
    with pytest.raises(InputError, match="not a workbook"):
        read_table(tmp_path / "t.xlsx")


@pytest.mark.parametrize("seed", range(12))
def test_dates_in_the_usual_spellings(tmp_path, seed):
    spelling = (
        *("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%Y/%m/%d", "%Y%m%d", "%d-%b-%y", "%B %d, %Y"),
        *("%A, %d %B %Y", "%m-%d-%y", "%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M %p", "%Y:%m:%d %H:%M:%S"),
    )[seed]
    minutes = np.random.default_rng(seed).integers(10**7, size=40)
    days = pd.Timestamp("1995-01-01") + pd.to_timedelta(minutes, "min")
    table = read(tmp_path, "path;date\n" + "".join(f"a.wav;{day:{spelling}}\n" for day in days))
    assert table["date"].tolist() == [str(day if ":" in spelling else day.date()) for day in days]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["05/05/2021", "03/04/2021"], "day or the month comes first: row 3 has '03/04/2021'"),
        (["13/04/2021", "04/13/2021"], "mixes .* row 2 has .* row 3 has"),
        (["21-04-13"], "day or the year comes first: row 2"),
        (["2021-04-03", "31/02/2021"], "must hold dates .* row 3"),
    ],
)
def test_a_doubtful_date_is_named_where_dates_are_used(tmp_path, cells, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, "path,date\n" + "".join(f"a.wav,{cell}\n" for cell in cells))
    photos = read(tmp_path, "path,date\n" + "".join(f"a.jpg,{cell}\n" for cell in cells))
    assert photos["date"].tolist() == cells


@pytest.mark.parametrize(
    ("text", "file", "expected"),
    [
        ("image_id,label\n1.jpg,3", "train_images/1.jpg", {"label": "3"}),
        ("image_id,label\n1.jpg,3", "1.jpg", {"label": "3"}),
        (
            "image,species,individual_id\n1.jpg,kiler_whale,0e7",
            "train_images/1.jpg",
            {"individual": "0e7", "species": "killer_whale"},
        ),
        ("primary_label,filename\nowl,X1.ogg", "train_short_audio/owl/X1.ogg", {"label": "owl"}),
        (
            "row_id,birds\n7_COR_10,owl",
            "train_soundscapes/7_COR_20190904.ogg",
            {"label": "owl", "start": 5, "end": 10},
        ),
        ("video_id,time,event\n1e_0,2.5,play", "train/1e_0.mp4", {"event": "play"}),
    ],
)
def test_the_competitions_own_tables(tmp_path, text, file, expected):
    (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / file).touch()
    row = read(tmp_path, text).iloc[0]
    assert row["path"] == str(tmp_path / file) and row[list(expected)].to_dict() == expected


@pytest.mark.parametrize("name", ["t.csv", "t.tsv", "t.xlsx"])
@pytest.mark.parametrize("seed", range(4))
def test_text_stays_text_and_reads_back_unchanged(tmp_path, name, seed):
    rng = np.random.default_rng(seed)
    labels = ["".join(rng.choice(list("=+-@'\",;1aé"), 3)) for _ in range(60)] + ["007", "-1.5"]
    paths = [str(tmp_path / f"={i}.jpg") for i in range(len(labels))]
    write_table(
        pd.DataFrame({"path": paths, "label": labels, "=n": np.float32(0.1)}), tmp_path / name
    )
    table = read_table(tmp_path / name)
    assert table["label"].tolist() == labels and table["path"].tolist() == paths
    assert set(table["=n"]) == {"0.1"}
    if name == "t.xlsx":
        cells = openpyxl.load_workbook(tmp_path / name).active.iter_rows(max_col=2)
        assert {cell.data_type for row in cells for cell in row} == {"s"}
    else:
        with (tmp_path / name).open(encoding="utf-8-sig") as file:
            rows = list(csv.reader(file, delimiter="," if name == "t.csv" else "\t"))
        assert not [cell for row in rows for cell in row if cell[0] in "=@"]


def test_a_full_disk_leaves_the_earlier_table_whole(tmp_path):
    write_table(pd.DataFrame({"path": ["/a"]}), tmp_path / "t.csv")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10**7, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            write_table(pd.DataFrame({"path": ["/" + "b" * 10**5] * 200}), tmp_path / "t.csv")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert read_table(tmp_path / "t.csv")["path"].tolist() == ["/a"]
    assert len(list(tmp_path.iterdir())) == 1


@pytest.mark.parametrize(
    "text",
    [
        "filename,label,type\na.jpg,x,image",
        "Image\nfile,label,habitat\na.jpg,x,Path",
        "image_id,file_name,label\n1,a.jpg,x",
        'path;label;"notes, path, etc"\na.jpg;x;',
    ],
)
def test_neither_data_nor_a_title_is_taken_for_the_header(tmp_path, text):
    assert read(tmp_path, text)[["path", "label"]].values.tolist() == [
        [str(tmp_path / "a.jpg"), "x"]
    ]
