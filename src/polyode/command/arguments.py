"""From what the user typed to what Hydra reads, and from Hydra's errors to what the user reads."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException, OverrideParseException
from omegaconf.errors import OmegaConfBaseException

from polyode.errors import InputError

PACKAGE = Path(__file__).parents[1]
CONF = PACKAGE / "conf" if (PACKAGE / "conf").is_dir() else PACKAGE.parents[1] / "conf"  # installed, or in a checkout
CONFIG_DIR = ("--config-dir", "-cd")
FLAGS_WITH_VALUES = (*CONFIG_DIR, *"--cfg -c --package -p --config-path -cp --config-name -cn --info -i".split())  # noqa: SIM905
QUOTING = """Hydra reads ( ) ^ , = ~ and letters outside ASCII only within quotes, which the shell must pass on:
  'data.states=["Volume (mL)","α"]'    'features=["sin(x)"]'    "prior.required=[\\"x': x*y\\"]\""""


def for_hydra(arguments: Sequence[str]) -> list[str]:
    """The overrides and then the flags, with a file name spelled out as `data=file data.path=...`."""
    overrides: list[str] = []
    flags: list[str] = []
    files: list[str] = []
    for previous, argument in zip(["", *arguments], arguments):
        if previous in CONFIG_DIR:
            check_not_shadowed(Path(argument))
        elif argument.startswith("--config-dir="):
            check_not_shadowed(Path(argument.partition("=")[2]))
        if previous in FLAGS_WITH_VALUES or (argument.startswith("-") and not os.path.isfile(argument)):
            flags.append(argument)
        elif os.path.isfile(argument) or not ("=" in argument or re.match(r"~\w", argument)):
            files.append(argument)
        else:
            overrides.append(argument)
    if len(files) > 1:
        raise InputError(
            f'"{files[0]}" and "{files[1]}" both look like file names. Give one file, in quotes if its name '
            "has spaces, and write settings as key=value with no spaces."
        )
    table = ["data=file", f"data.path={quoted(files[0])}"] if files else []
    return [*table, *overrides, *flags]


def quoted(text: str) -> str:
    """`text` as a value that neither Hydra's grammar nor OmegaConf's interpolation alters."""
    return QuotedString(escaped(text), Quote.single).with_quotes()


def escaped(text: str) -> str:
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", text)


def check_not_shadowed(folder: Path) -> None:
    """Hydra would silently prefer the built-in file to the user's."""
    for built_in in CONF.rglob("*.yaml"):
        own = folder / built_in.relative_to(CONF)
        if own.is_file() and not own.samefile(built_in):
            raise InputError(f"{own} has the name of a built-in file, which Hydra would use instead. Rename it.")


def explained(error: Exception) -> str:
    """The message, without the internals that Hydra and OmegaConf put in theirs."""
    if isinstance(error, OSError) and error.filename:  # what the command reads has its own messages
        fix = "Run polyode in a folder that you can write to, or name one with hydra.run.dir=FOLDER."
        return f"Cannot write {error.filename}: {error.strerror}. {fix}"
    if not isinstance(error, HydraException | OmegaConfBaseException):
        return str(error)
    if isinstance(error, OverrideParseException):
        return f"Cannot read {error.override}\n{QUOTING}"
    text = "\n".join(str(part) for part in (error, error.__cause__) if part is not None)
    text = text.partition("Config search path:")[0]
    if "To append to your config" in text:
        return f"{text.splitlines()[0]} There is no such key or group: polyode --cfg job lists the keys."
    text = re.sub(
        "Invalid value assigned: .* is not a ListConfig.*", "It takes a list, as in key=[a] or key=[a,b].", text
    )
    internal = re.compile(r"\s*(object_type|reference_type)=|\s*$")
    return "\n".join(dict.fromkeys(line for line in text.splitlines() if not internal.match(line)))
