"""Each stated limit gives a refusal, in a process whose memory and time are capped."""

import json
import struct
import zipfile
import zlib

import av
import numpy as np
from PIL import Image

from tests.helpers import run_python


def test_what_is_over_a_limit_is_refused_before_it_is_unpacked(tmp_path):
    Image.new("L", (1, 1)).save(tmp_path / "huge.png")
    content = bytearray((tmp_path / "huge.png").read_bytes())
    content[16:24] = struct.pack(">II", 12_000, 11_000)
    content[29:33] = zlib.crc32(content[12:29]).to_bytes(4)
    (tmp_path / "huge.png").write_bytes(content)
    with av.open(str(tmp_path / "huge.mov"), "w") as container:
        stream = container.add_stream("png", 25, height=11_000, width=12_000, pix_fmt="monob")
        container.mux([*stream.encode(av.VideoFrame(12_000, 11_000, "monob")), *stream.encode()])
    with (tmp_path / "long.csv").open("wb") as file:
        file.truncate(10**10)
    (tmp_path / "wide.csv").write_text(f"path,{','.join(map(str, range(9000)))}\n" + "a\n" * 50_000)
    with zipfile.ZipFile(
        tmp_path / "packed.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=1
    ) as archive:
        archive.writestr("model.json", bytes(201_000_000))
    with zipfile.ZipFile(tmp_path / "repeats.kagkeras", "w") as archive:
        manifest = {"format": "kagkeras", "format_version": 1, "content": [{"array": 0}] * 2000}
        archive.writestr("model.json", json.dumps(manifest))
        with archive.open("arrays/0.npy", "w") as member:
            np.save(member, np.zeros(10**6))
    code = """
        import os, resource, sys
        import kagkeras, openpyxl
        from kagkeras.media.video import scan
        calls = [
            (kagkeras.read_image, "huge.png"), (scan, "huge.mov"),
            (kagkeras.read_table, "long.csv"),
            (kagkeras.read_table, "wide.csv"), (kagkeras.read_table, "packed.xlsx"),
            (kagkeras.load, "packed.xlsx"), (kagkeras.load, "repeats.kagkeras"),
        ]
        os.chdir(sys.argv[1])
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 150_000_000,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
        for read, name in calls:
            try:
                read(name)
            except kagkeras.errors.KagkerasError as error:
                print(error)
    """
    causes = ["120,000,000 pixels"] * 2 + ["200 MB", "more cells", "200 MB", "20 times", "KeyError"]
    result = run_python(code, tmp_path)
    for line, cause in zip(result.stdout.splitlines(), causes, strict=True):
        assert cause in line
