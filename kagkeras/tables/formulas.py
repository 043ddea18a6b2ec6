"""Keep a spreadsheet from taking text for a formula, in a way that can be undone."""

import re

# The review page applies these two as well, so they must mean the same in JavaScript.
RISKY = r"^'*\s*[=+\-@]"
NUMBER = r"^[+-]?[0-9]*[.,]?[0-9]+([eE][+-]?[0-9]+)?$"
_RISKY, _NUMBER = re.compile(RISKY), re.compile(NUMBER)


def escaped(text: str) -> str:
    """With an apostrophe before what would start a formula.

    Examples
    --------
    >>> [escaped(text) for text in ("=1+1", "-3.5", "'=x", "rust")]
    ["'=1+1", '-3.5', "''=x", 'rust']
    """
    return f"'{text}" if _RISKY.match(text) and not _NUMBER.match(text) else text


def unescaped(text: str) -> str:
    """The inverse of `escaped`."""
    return text[1:] if text[:1] == "'" and _RISKY.match(text) else text
