"""One function for each command. It returns the exit status, or None for success."""

import sys
import warnings
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import joblib
import pandas as pd

import kagkeras
from kagkeras.batch import BatchRun
from kagkeras.cli import SOME_FILES_FAILED, demos, printable, results, say
from kagkeras.cli.files import (
    check_model_output,
    check_output,
    read_inputs,
    refuse_to_replace_labels,
)
from kagkeras.cli.params import new_estimator, with_params
from kagkeras.errors import InputError, SkippedFilesWarning
from kagkeras.paths import absolute, expanded
from kagkeras.settings import integer
from kagkeras.tables.writing import write_table, write_text

STORE = "kagkeras-scores.sqlite"
_TABLES = (".csv", ".tsv", ".xlsx")
_FAILURES_SHOWN = 20


def fit(args: Namespace) -> None:
    once = _not_to_save(args)
    model = new_estimator(args.job, args.recipe, args.params)
    check_model_output(args.output)
    first = getattr(model, "_first", model)
    table = read_inputs(args.inputs, first, args.sheet, labelled=True)
    validation = args.validation and read_inputs([args.validation], first, labelled=True)
    with _for_this_run(model, args), _on_cluster(args.dask):
        with_params(model, once).fit(table, validation=validation)
    model.save(args.output)
    _tell(args, f"wrote {args.output}.")


def predict(args: Namespace) -> int | None:
    model = _load(args)
    job = model._lead()._job
    kind = results.find_format(job, args.format)
    if args.output:
        suffixes = None if kind and kind.folder else _TABLES
        args.store = args.store or Path(absolute(args.output)).parent / STORE
        named = [text[1:] for text in args.params.values() if text.startswith("@")]
        check_output(args.output, [args.model, args.store, *args.inputs, *named], suffixes)
        check_output(_failures_file(args.output), args.inputs, ())
        refuse_to_replace_labels(args.output)
    elif kind:
        raise InputError(f"--format {args.format} needs -o, for where to write it.")
    table = read_inputs(args.inputs, model._lead(), args.sheet)
    with _batch_run(model, args, skip=True) as run:
        if kind:
            kind.write(model, table, args.output)
        else:
            answers = results.with_errors(results.TABLES[job](model, table), run.failures)
    if not kind and args.output:
        write_table(answers, args.output)
    elif not kind:
        write_text(answers, sys.stdout)
    if args.output:
        _tell(args, f"wrote {args.output}: {run.computed} newly read, {run.reused} from the store.")
    return _list_failures(run.failures, args.output)


def score(args: Namespace) -> None:
    model = _load(args)
    table = read_inputs(args.inputs, model._lead(), args.sheet, labelled=True)
    with _batch_run(model, args):
        print(f"{model.score(table):.4f}")


def tune(args: Namespace) -> None:
    _update(args, "tune")


def enroll(args: Namespace) -> None:
    _update(args, "enroll")


def export(args: Namespace) -> None:
    _load(args).export(args.output)


def report(args: Namespace) -> int | None:
    model = _load(args)
    check_output(args.output, [args.model, *args.inputs], (".html", ".htm"))
    files: Any = read_inputs(args.inputs, model._lead(), args.sheet) if args.inputs else None
    if len(args.inputs) == 1 and expanded(args.inputs[0]).is_dir():
        files = args.inputs[0]  # whose subfolders may be labels
    if not args.store and (beside := Path(absolute(args.output)).parent / STORE).exists():
        args.store = beside
    with _batch_run(model, args, skip=True) as run:
        kagkeras.write_report(model, files, args.output, most=args.most)
    _tell(args, f"wrote {args.output}.")
    return _list_failures(run.failures, None)


def info(args: Namespace) -> None:
    from kagkeras.cli.describing import describe

    print("\n".join(map(printable, describe(args.subject))))


def demo(args: Namespace) -> None:
    if args.files is not None:
        integer(1).check("--files", args.files)
    getattr(demos, args.job)(args.backbone, *([] if args.files is None else [args.files]))


def _load(args: Namespace) -> Any:
    return with_params(kagkeras.load(args.model), args.params)


def _update(args: Namespace, method: str) -> None:
    """Call a method that learns from a table, and save the model with the parameters given."""
    once = _not_to_save(args)
    model, args.output = _load(args), args.output or args.model
    if not hasattr(model, method):
        raise InputError(
            f"{args.model} is a model for {model._lead()._job}, which has no {method}."
        )
    check_model_output(args.output)
    table = read_inputs(args.inputs, model._lead(), args.sheet, labelled=True)
    with _batch_run(model, args):
        getattr(with_params(model, once), method)(table)
    model.save(args.output)
    _tell(args, f"wrote {args.output}.")


def _not_to_save(args: Namespace) -> dict[str, str]:
    return {name: args.params.pop(name) for name in ("on_error", "verbose") if name in args.params}


@contextmanager
def _for_this_run(model: Any, args: Namespace) -> Iterator[None]:
    """How a run reports isn't saved with the model."""
    before = {"on_error": model.on_error, "verbose": model.verbose}
    if "verbose" not in args.params:
        model.verbose = int(not args.quiet)
    yield
    model.set_params(**before)
    for member in vars(model).get("members_", []):
        member.set_params(on_error=model._first.on_error, verbose=model._first.verbose)


@contextmanager
def _batch_run(model: Any, args: Namespace, *, skip: bool = False) -> Iterator[BatchRun]:
    with (
        _for_this_run(model, args),
        _on_cluster(args.dask),
        warnings.catch_warnings(),
        BatchRun(args.store, n_jobs=args.n_jobs) as run,
    ):
        if skip:  # the command lists the failures itself
            model.on_error = "skip" if "on_error" not in args.params else model.on_error
            warnings.simplefilter("ignore", SkippedFilesWarning)
        yield run


@contextmanager
def _on_cluster(address: str | None) -> Iterator[None]:
    if address is None:
        yield
        return
    try:
        from distributed import Client

        client = Client(address, timeout=15)
    except ImportError:
        raise InputError('--dask needs Dask: pip install "dask[distributed]"') from None
    except (OSError, ValueError) as error:
        raise InputError(f"--dask: no scheduler answers at {address} ({error}).") from None
    with client, joblib.parallel_config("dask", n_jobs=-1), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")  # the model goes with each task
        yield


def _list_failures(failures: pd.DataFrame, output: str | None) -> int | None:
    """On stderr and, beside an output, in a table that is there only while something fails."""
    file = _failures_file(output) if output else None
    if failures.empty:
        if file:
            file.unlink(missing_ok=True)
        return None
    if file:
        write_table(failures, file)
    for path, reason in failures.to_numpy()[: _FAILURES_SHOWN if file else None]:
        say(f"failed: {path} ({reason})")
    say(f"{len(failures)} could not be read{f'; they are listed in {file}' if file else ''}.")
    return SOME_FILES_FAILED


def _failures_file(output: str) -> Path:
    return Path(f"{absolute(output)}.failures.csv")


def _tell(args: Namespace, message: str) -> None:
    if not args.quiet:
        say(message)
