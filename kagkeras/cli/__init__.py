"""The ``kagkeras`` command. Each command imports what it needs only once it is run."""

import gc
import os
import re
import sys
import warnings
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor
from importlib import import_module

from kagkeras.cli.arguments import parse
from kagkeras.errors import KagkerasError, UnreadableFilesError, some

MISTAKE, SOME_FILES_FAILED, INTERRUPTED = 1, 3, 130


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return the exit status."""
    args = parse(sys.argv[1:] if argv is None else argv)
    command = getattr(import_module("kagkeras.cli.commands"), args.command)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: say(f"warning: {message}")
            status = int(command(args) or 0)
            sys.stdout.flush()
            return status
    except UnreadableFilesError as error:
        count = f"{len(error.failures)} of {error.total} files"
        say(f"{count} can't be read: {some(error.failures, 20)}. Fix them, or add --on-error skip.")
    except KagkerasError as error:
        say(str(error))
    except BrokenPipeError:  # as when the output goes to head
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        place = getattr(args, "output", None) or error.filename
        say(f"{place} can't be written: {error.strerror or error}." if place else str(error))
    except (MemoryError, BrokenExecutor):
        say("the memory ran out, or a worker was killed. Lower --n-jobs, and run it again.")
    except KeyboardInterrupt:
        return INTERRUPTED
    return MISTAKE


def run() -> int:
    """The program itself."""
    gc.set_threshold(100_000)  # it would go over the imports' objects again and again
    status = main()
    gc.freeze()  # or the exit would collect it all
    return status


def say(message: str) -> None:
    """One line on stderr."""
    print(f"kagkeras: {printable(' '.join(message.split(chr(10))))}", file=sys.stderr)


def printable(text: str) -> str:
    """A file's name or a label may hold characters that a terminal would obey."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", lambda m: ascii(m[0])[1:-1], text)
