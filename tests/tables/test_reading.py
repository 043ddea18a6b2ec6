import csv

import numpy as np
import pytest

from kagkeras import read_table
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
        ("file,label\na,b", "begins 'file,label'"),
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
