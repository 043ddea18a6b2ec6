"""A field survey through `kagkeras predict`: damaged files, a kill, and a resumed run.

    python benchmarks/survey.py [--work FOLDER]

It makes 20,000 photos and 10 hours of sound, with 1% of the files damaged, and fails unless the
resumed run's answers and failures are those of an unbroken one.
"""

import argparse
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from measuring import Row, alone, process_cost, show
from speed import COMMAND
from speed_inputs import SETUPS, build_model, recording, scene

import kagkeras

COUNTS = {"leaves": 20_000, "birds": 600}
SOME_FAILED = 3


def make_files(job: str, folder: Path) -> set[str]:
    """Ten sites of files, no two alike. Returns the damaged ones."""
    rng, damaged = np.random.default_rng(0), set()
    scenes = [scene(600, 800, rng) for _ in range(50)]
    for number in range(COUNTS[job]):
        file = (
            folder / f"site_{number % 10}" / f"{number:05}.{'jpg' if job == 'leaves' else 'flac'}"
        )
        file.parent.mkdir(parents=True, exist_ok=True)
        if job == "leaves":
            top, left = divmod(number // 50, 20)
            cv2.imwrite(str(file), scenes[number % 50][10 * top :, 10 * left :][:360, :480])
        else:
            recording(file, 60, rng)
        if number % 100 == number // 100 % 10:
            content = file.read_bytes()
            file.write_bytes([content[: len(content) // 2], b"", b"not media"][len(damaged) % 3])
            damaged.add(str(file))
    return damaged


def survey(job: str, work: Path) -> Row:
    model, folder, out = work / "models" / f"{job}.kagkeras", work / "survey", work / "out"
    for old in (folder, out):
        shutil.rmtree(old, ignore_errors=True)
    if not model.exists():
        alone(build_model, SETUPS[job], work, model)
    damaged = make_files(job, folder)

    def command(name: str, files: Path = folder) -> list[str]:
        low = ["--threshold", "0.05"] * (job == "birds")  # so that there is much to compare
        return [*COMMAND, *map(str, ["predict", model, files, "-o", out / name / "a.csv", *low])]

    process_cost([*command("compiling", folder / "site_0"), "-q"], SOME_FAILED)
    tenth = process_cost([*command("tenth", folder / "site_1"), "-q"], SOME_FAILED)
    whole = process_cost([*command("unbroken"), "-q"], SOME_FAILED)
    try:
        subprocess.run([*command("resumed"), "-q"], timeout=whole.seconds / 2)
        raise AssertionError("The run ended before it could be killed.")
    except subprocess.TimeoutExpired:
        assert not (out / "resumed/a.csv").exists()
    resumed = subprocess.run(command("resumed"), capture_output=True, text=True)
    assert resumed.returncode == SOME_FAILED
    for name in ("a.csv", "a.csv.failures.csv"):
        assert (out / "resumed" / name).read_bytes() == (out / "unbroken" / name).read_bytes()
    answers = kagkeras.read_table(out / "resumed/a.csv")
    assert answers["path"].nunique() == COUNTS[job]
    assert set(answers["path"][answers["error"].notna()]) == damaged
    again = process_cost([*command("resumed"), "-q"], SOME_FAILED)
    return {
        "files": COUNTS[job],
        "damaged": len(damaged),
        "rows": len(answers),
        "unbroken, s": whole.seconds,
        "unbroken, GB": whole.gigabytes,
        "a tenth, s": tenth.seconds,
        "a tenth, GB": tenth.gigabytes,
        "kept through the kill": int(re.findall(r"(\d+) from the store", resumed.stderr)[0]),
        "all from the store, s": again.seconds,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--work", type=Path, help="take models from speed.py's folder")
    with tempfile.TemporaryDirectory() as scratch:
        work = (parser.parse_args().work or Path(scratch)).absolute()
        show("Killed halfway and resumed", pd.DataFrame({job: survey(job, work) for job in COUNTS}))


if __name__ == "__main__":
    main()
