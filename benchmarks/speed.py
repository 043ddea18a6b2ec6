"""Time every job through Python, the command line and the SavedModel, beside tuned timm.

    python benchmarks/speed.py [--only leaves birds ...] [--work FOLDER] [--write]

It makes its own inputs. Each way of running has a process of its own, and they run one after
another. --write puts the tables into docs/benchmarks.md. Peak memory is read as Linux gives it.
"""

import argparse
import itertools
import re
import shutil
import sys
import tempfile
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from measuring import Cost, alone, cost, process_cost, timed
from speed_inputs import SETUPS, Setup, build_model, files

import kagkeras

PAGE = Path(__file__).parents[1] / "docs/benchmarks.md"
COMMAND = [sys.executable, "-m", "kagkeras"]
Inputs = dict[str, list[str]]


def in_python(file: Path, inputs: Inputs) -> dict[str, dict[str, Cost]]:
    """Also the bare engines, on as many inputs that are ready in memory."""
    model = kagkeras.load(file)
    lead = model._lead()
    method = {"individuals": "predict_top", "boxes": "transform"}.get(lead._job, "predict")
    members = lead._panel.members if lead._job != "boxes" else [lead]
    engines, results = [member._engine() for member in members], {"Python": {}, "engine": {}}
    for name, paths in inputs.items():
        count = len(paths) * len(getattr(lead, "_views", list)()) or len(
            model.predict_scores(paths)
        )

        def bare(count: int = count) -> None:
            for engine in engines:
                sample = np.random.default_rng(0).integers(0, 256, engine.input_shape, "uint8")
                deque(engine.run(itertools.repeat(sample, count)), 0)

        results["Python"][name] = cost(lambda paths=paths: getattr(model, method)(paths))
        results["engine"][name] = cost(bare)
    return results


def in_saved_model(setup: Setup, folder: Path, inputs: Inputs) -> dict[str, dict[str, Cost]]:
    from kagkeras.backend import tf
    from kagkeras.media import audio, images, video
    from kagkeras.parallel import thread_map

    saved = tf.saved_model.load(str(folder))

    def read(paths: list[str]) -> np.ndarray:
        if setup.job == "birds":
            return np.concatenate(list(audio.AudioReader(32_000).blocks(paths[0])))
        if setup.job == "events":
            return np.stack(
                list(map(video.Painter(setup.size, colour=True), video.frames(paths[0])))
            )
        return np.stack([images.read_square(path, setup.size[0]) for path in paths])

    def serve(paths: list[str]) -> None:
        step = 1 if setup.job in ("birds", "events") else 4
        for batch in thread_map(read, [paths[i : i + step] for i in range(0, len(paths), step)]):
            saved.serve(batch)

    return {"SavedModel": _costs(serve, inputs)}


def in_torch(setup: Setup, inputs: Inputs, compiled: bool) -> dict[str, dict[str, Cost]]:
    from torch_predictor import Predictor

    predictor = Predictor(setup.job, setup.backbones, setup.size, setup.views)
    predictor.tune()
    results = {"timm": _costs(predictor, inputs)}
    if compiled:
        predictor.compile()
        results["compiled"] = _costs(predictor, inputs)
    return results


def _costs(way: Callable[[list[str]], Any], inputs: Inputs) -> dict[str, Cost]:
    way(next(iter(inputs.values()))[:1])
    return {name: cost(lambda paths=paths: way(paths)) for name, paths in inputs.items()}


def whole_processes(setup: Setup, file: Path, work: Path) -> dict[str, dict[str, Cost]]:
    """The command with an empty store, and on one file the PyTorch script, each on a second run."""
    results: dict[str, dict[str, Cost]] = {"command": {}, "script": {}}

    def predict(folder: Path) -> Cost:
        shutil.rmtree(work / "out", ignore_errors=True)
        return process_cost([*COMMAND, "predict", file, folder, "-o", work / "out/a.csv", "-q"])

    for number, name in enumerate(setup.inputs):
        folder, single = files(name, work), not number and name.startswith("1 ")
        results["command"][name] = min(predict(folder) for _ in range(3 if single else 1))
        if single:
            peer = [sys.executable, Path(__file__).with_name("torch_predictor.py"), setup.job]
            script = [*peer, setup.backbones[0], *setup.size, setup.views, folder]
            results["script"][name] = min(process_cost(script) for _ in range(2))
    return results


def measure(name: str, work: Path, compiled: bool) -> pd.DataFrame:
    setup, file = SETUPS[name], work / "models" / f"{re.sub(r'[^a-zA-Z0-9]+', '_', name)}.kagkeras"
    inputs = {each: sorted(map(str, files(each, work).iterdir())) for each in setup.inputs}
    if not file.exists():
        alone(build_model, setup, work, file)
    process_cost([*COMMAND, "predict", file, inputs[setup.inputs[0]][0], "-q"])  # stores the graphs
    results = alone(in_python, file, inputs) | alone(in_torch, setup, inputs, compiled)
    results |= whole_processes(setup, file, work)
    results |= alone(in_saved_model, setup, file.with_suffix(""), inputs)
    return pd.DataFrame([_row(name, each, results) for each in inputs])


def _row(model: str, name: str, results: dict[str, dict[str, Cost]]) -> dict[str, str]:
    own = {way: costs[name] for way, costs in results.items() if name in costs}
    ours, peer = own["Python"].seconds, min(own[way] for way in ("timm", "compiled") if way in own)
    row = {"model": model, "input": name}
    for way in ("Python", "command", "SavedModel", "timm", "compiled", "script"):
        row[way] = f"{own[way].seconds:.3g} ({own[way].gigabytes:.1f})" if way in own else ""
    return row | {
        "best peer / Python": f"{peer.seconds / ours:.1f}",
        "engine's share": f"{own['engine'].seconds / ours:.0%}",
        "script / command": f"{own['script'].seconds / own['command'].seconds:.1f}"
        if "script" in own
        else "",
    }


def small_fit(job: str, work: Path) -> float:
    """Seconds for a default fit on 50 photos, without imports."""
    from kagkeras.backend import keras

    keras.backend.backend()
    with tempfile.TemporaryDirectory(dir=work) as folder:
        if job == "leaves":
            model, table = (
                kagkeras.NoisyLeafClassifier(),
                kagkeras.datasets.make_leaves(folder, 50, random_state=7),
            )
        else:
            model = kagkeras.IndividualMatcher()
            table = kagkeras.datasets.make_individuals(folder, 10, 5, random_state=7)
        return timed(lambda: model.set_params(random_state=0, verbose=0).fit(table))


def markdown(table: pd.DataFrame) -> str:
    lines = [list(table), ["---"] * table.shape[1], *table.to_numpy()]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def report(table: pd.DataFrame, fits: dict[str, float]) -> str:
    start = ["model", "input", "command", "script", "script / command"]
    parts = [
        markdown(table.drop(columns=start[3:])),
        markdown(table[table["script"] != ""][start]),
        markdown(
            pd.DataFrame(
                {"`fit` on 50 photos": list(fits), "seconds": [f"{s:.0f}" for s in fits.values()]}
            )
        ),
    ]
    return "\n".join(parts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", nargs="+", choices=[*SETUPS, "fit"], default=[*SETUPS, "fit"])
    parser.add_argument("--work", type=Path, help="keep inputs and models here, for the next run")
    parser.add_argument("--no-compile", action="store_true", help="leave out torch.compile")
    parser.add_argument("--write", action="store_true", help=f"update {PAGE.name}")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        work, tables = (args.work or Path(scratch)).absolute(), []
        for name in (name for name in args.only if name in SETUPS):
            tables.append(measure(name, work, not args.no_compile))
            print(tables[-1].to_string(index=False), file=sys.stderr, flush=True)
        jobs = ["leaves", "individuals"] * ("fit" in args.only)
        fits = {job: alone(small_fit, job, work) for job in jobs}
    text = report(pd.concat(tables), fits) if tables else str(fits)
    print(text)
    if args.write:
        before, _, after = PAGE.read_text().split("<!-- speed.py -->\n")
        PAGE.write_text("<!-- speed.py -->\n".join([before, f"\n{text}\n", after]))


if __name__ == "__main__":
    main()
