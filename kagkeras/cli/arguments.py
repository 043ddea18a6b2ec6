"""The commands and their options. An estimator's parameters are not listed here."""

import argparse
import re
from collections.abc import Sequence
from typing import Any, NoReturn

import kagkeras
from kagkeras.jobs import ESTIMATORS

_PARAMETERS = (
    "Any other --name VALUE sets a parameter, such as --epochs 5 or --threshold 0.4. "
    "'kagkeras info JOB' lists them."
)
_TABLE = "a CSV or xlsx table, or a folder with a subfolder for each label"
_FILES = "files, folders or tables"


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        self.flags: set[str] = set()
        super().__init__(allow_abbrev=False, **options)

    def add_argument(self, *names: str, **options: Any) -> argparse.Action:
        self.flags.update(names)
        return super().add_argument(*names, **options)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"kagkeras: {' '.join(message.split())}. See '{self.prog} --help'.\n")


def parse(argv: Sequence[str]) -> argparse.Namespace:
    """The arguments, with ``params`` as the names and texts of all that set a parameter."""
    parser, commands = _parsers()
    if not argv or argv[0] not in commands:
        parser.parse_args(argv or ["--help"])
    own, rest, params, words = commands[argv[0]], [], {}, iter(argv[1:])
    for word in words:
        flag, equals, value = word.partition("=")
        if word == "--":
            rest += [word, *words]
        elif own.epilog and re.fullmatch(r"--\w[\w-]*", flag) and flag not in own.flags:
            text = value if equals else next(words, "--")
            if not equals and re.match("-[-a-z]", text):
                own.error(f"{flag} needs a value")
            params[flag[2:].replace("-", "_")] = text
        else:
            rest.append(word)
    return own.parse_intermixed_args(rest, argparse.Namespace(command=argv[0], params=params))


def _parsers() -> tuple[_Parser, dict[str, _Parser]]:
    about = "Medal-winning Kaggle methods as scikit-learn estimators."
    parser = _Parser(prog="kagkeras", description=about)
    parser.add_argument("--version", action="version", version=f"kagkeras {kagkeras.__version__}")
    commands = parser.add_subparsers(required=True, title="commands", metavar="COMMAND")

    def command(name: str, text: str, epilog: str | None = _PARAMETERS) -> _Parser:
        return commands.add_parser(name, help=text, description=text, epilog=epilog)

    def with_files(own: _Parser, name: str, text: str, count: str = "+") -> _Parser:
        own.add_argument("inputs", metavar=name, nargs=count, help=text)
        own.add_argument("--sheet", help="of a workbook that holds several tables")
        own.add_argument("--dask", metavar="ADDRESS", help="work on this scheduler's cluster")
        own.add_argument("-q", "--quiet", action="store_true", help="no progress bars")
        return own

    def on_model(name: str, text: str, *files: str) -> _Parser:
        own = command(name, text)
        own.add_argument("model", metavar="MODEL")
        if files:
            with_files(own, *files)
            own.add_argument("--store", metavar="FILE", help="keep each file's scores here")
            own.add_argument("--n-jobs", type=int, metavar="N", help="worker processes")
        return own

    fit = command("fit", "train a model on labelled files")
    fit.add_argument("job", metavar="JOB", choices=ESTIMATORS, help=", ".join(ESTIMATORS))
    with_files(fit, "TABLE", _TABLE)
    fit.add_argument("-o", "--output", metavar="MODEL", required=True, help="the file to write")
    fit.add_argument("--recipe", help="a published solution, such as cassava_16th")
    fit.add_argument("--validation", metavar="TABLE", help="scored after each epoch")

    predict = on_model("predict", "write the answers; a killed run goes on", "PATH", _FILES)
    predict.add_argument(
        "-o", "--output", metavar="OUT", help="a .csv, .tsv or .xlsx file, or a format's folder"
    )
    predict.add_argument("--format", default="table", help="'kagkeras info JOB' lists the others")
    on_model("score", "print the job's metric on labelled files", "TABLE", _TABLE)
    for name, text in (
        ("tune", "set the thresholds on labelled files"),
        ("enroll", "add photos of named animals to a matcher"),
    ):
        on_model(name, text, "TABLE", _TABLE).add_argument(
            "-o", "--output", metavar="NEW", help="a new model file; otherwise MODEL is updated"
        )
    on_model("export", "write a TensorFlow SavedModel").add_argument(
        "-o", "--output", metavar="FOLDER", required=True
    )
    report = on_model("report", "write a page for checking the results", "PATH", _FILES, "*")
    report.add_argument("-o", "--output", metavar="PAGE", required=True, help="an .html file")
    report.add_argument("--most", type=int, default=200, metavar="N", help="results to show (200)")
    command("info", "describe a model file, job or recipe", None).add_argument(
        "subject", metavar="MODEL|JOB|RECIPE"
    )
    demo = command("demo", "train on generated data and show the result", None)
    demo.add_argument("job", nargs="?", default="leaves", choices=list(ESTIMATORS)[:-1])
    demo.add_argument("--files", type=int, help="how many to generate for training")
    demo.add_argument("--backbone", help="a timm name, or a folder of timm weights for offline use")
    return parser, commands.choices
