"""Users' names: their checks, and how messages show them."""

import itertools
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from difflib import get_close_matches

from polyode.errors import InputError

SHOWN = 12  # names in a message


def quote(text: object) -> str:
    """Short, on one line, and free of control characters."""
    shown = str(text)
    shown = f"{shown[:45]}...{shown[-45:]}" if len(shown) > 100 else shown
    return '"' + "".join(c if c.isprintable() else " " for c in shown) + '"'


def listing(names: Iterable[object]) -> str:
    names = list(names)
    return ", ".join(map(quote, names[:SHOWN])) + (f" and {len(names) - SHOWN} more" if len(names) > SHOWN else "")


def unknown(kind: str, name: object, known: Collection[str]) -> str:
    """The message for a name that is not among `known`, with the nearest one."""
    folded = {other.casefold(): other for other in known}
    near = get_close_matches(str(name)[:200].casefold(), folded, n=1)
    fix = f"Did you mean {quote(folded[near[0]])}?" if near else f"Choose from {listing(known)}." if known else ""
    return f"There is no {kind} {quote(name)}. {fix}".strip()


def as_list(given: object) -> list:
    """A lone item stands for a list of one, and None for an empty one."""
    if given is None:
        return []
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def check_distinct(names: Iterable[str]) -> None:
    for name, count in Counter(names).items():
        if not isinstance(name, str) or not name.strip():
            raise InputError(f"A name must be text that is not empty, not {quote(name)}.")
        if count > 1:
            raise InputError(f"The name {quote(name)} is used twice. Time, states and inputs each need their own.")


def free_time_name(taken: Collection[str]) -> str:
    return next((name for name in ("t", "time") if name not in taken), "elapsed time")


def free_names(stem: str, taken: Collection[str], first: str = "") -> Iterator[str]:
    """K, K2, K3, …, but for those that are taken. `first` follows the stem in the first."""
    return (name for k in itertools.count(1) if (name := f"{stem}{k if k > 1 else first}") not in taken)
