"""The ``kagkeras`` command."""

import argparse
import sys
from collections.abc import Callable, Sequence

import kagkeras
from kagkeras import demos
from kagkeras.errors import KagkerasError

_DEMOS: dict[str, Callable[..., None]] = {
    "leaves": demos.leaves,
    "individuals": demos.individuals,
    "birds": demos.birds,
    "events": demos.events,
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return the exit status."""
    parser = argparse.ArgumentParser(
        prog="kagkeras", description="Medal-winning Kaggle methods as scikit-learn estimators."
    )
    parser.add_argument("--version", action="version", version=f"kagkeras {kagkeras.__version__}")
    commands = parser.add_subparsers(dest="command", required=True, title="commands")
    about = "train on generated data and show the result"
    demo = commands.add_parser("demo", help=about, description=about)
    demo.add_argument("job", nargs="?", default="leaves", choices=_DEMOS)
    demo.add_argument("--files", type=int, help="how many to generate for training")
    demo.add_argument("--backbone", help="a timm name, or a folder of timm weights for offline use")
    args = parser.parse_args(argv)
    try:
        _DEMOS[args.job](args.backbone, *([] if args.files is None else [args.files]))
    except KagkerasError as error:
        print(f"kagkeras: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
