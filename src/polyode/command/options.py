"""From Hydra's config to checked settings, and from an option's `_target_` to the object that it names."""

import inspect
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, fields
from functools import partial
from typing import Any, cast

from hydra.core.config_store import ConfigStore
from hydra.errors import InstantiationException
from hydra.utils import instantiate
from omegaconf import DictConfig, OmegaConf

from polyode.command.arguments import escaped
from polyode.command.schema import Optimizer, Option, Settings
from polyode.errors import InputError

GROUPS = {name: type(option) for name, option in vars(Settings()).items() if isinstance(option, Option)}
IN_EVERY_OPTION = ("data", "trainer", "callbacks")  # groups whose keys a user's own file need not repeat
INSTALLED = ("polyode", "torch", "pytorch_lightning")


def store_defaults() -> None:
    """As plain mappings, which a user's file may add to. A built-in option takes its keys from `/GROUP_keys`."""
    defaults = {name: value for name, value in plain(Settings()).items() if name not in GROUPS}
    for name, group in GROUPS.items():
        keys = {key: value for key, value in asdict(group()).items() if key not in ("_target_", "own")}
        ConfigStore.instance().store(f"{name}_keys", keys, package=name)
        defaults[name] = keys if name in IN_EVERY_OPTION else {}
    ConfigStore.instance().store("schema", defaults)


def read(config: DictConfig, typed: Sequence[str]) -> Settings:
    """`typed` are the keys and groups that the user set by name."""
    raw = cast(dict[str, Any], OmegaConf.to_container(config, resolve=True, throw_on_missing=True))
    own = {}
    for name, group in GROUPS.items():
        if not isinstance(keys := raw.get(name) or {}, dict):
            raise InputError(f"{name} is a group. Choose one option, as in {name}=NAME.")
        raw[name], own[name] = _split(group, keys, f"{name}.name" in typed)
    settings = cast(Settings, OmegaConf.to_object(OmegaConf.merge(Settings, literal(raw))))
    for name, keys in own.items():
        getattr(settings, name).own = keys
    # A user's own file cannot know to choose what suits it, as model=mlp does.
    if "own" in (settings.model.kind, settings.objective.kind) and not settings.first_order:
        _unless_typed(settings.optimizer, "optimizer", "adam", typed)
    if settings.first_order and settings.objective.kind == "latent":
        _unless_typed(settings.objective, "objective", "segments", typed)
    return settings


def _split(group: type[Option], keys: dict[str, Any], renamed: bool) -> tuple[dict[str, Any], dict[str, Any]]:
    """The keys that the schema checks, and those that go to the target unchecked."""
    targets, known = group.TARGETS, {entry.name for entry in fields(group)} - {"own"}
    if targets and (keys.get("_target_") is None or (renamed and keys.get("name") in targets)):
        keys = keys | {"_target_": targets.get(keys.get("name", ""), next(iter(targets.values())))}
    elif group is Optimizer and "name" not in keys:
        keys = keys | {"name": "own"}  # even if it is Adam, which then has torch's defaults and not ours
    if group(keys.get("_target_"), **{key: keys[key] for key in keys.keys() & known & {"name"}}).kind == "own":
        checked = {"_target_", *group.SHARED}
    else:
        checked = known if group.OPEN else set(keys)
    own = {key: value for key, value in keys.items() if key not in checked}
    return {key: value for key, value in keys.items() if key in checked | (known & {"name"})}, own


def _unless_typed(option: Any, group: str, name: str, typed: Sequence[str]) -> None:
    if group not in typed:
        option.name, option._target_ = name, option.TARGETS[name]


def literal(value: Any) -> Any:
    """With its text escaped, so that OmegaConf does not resolve it a second time."""
    if isinstance(value, dict):
        return {key: literal(item) for key, item in value.items()}
    if isinstance(value, list):
        return [literal(item) for item in value]
    return escaped(value) if isinstance(value, str) else value


def plain(settings: Settings) -> dict[str, Any]:
    """Every key and its value. An option with a user's own target has only its own."""
    values = asdict(settings)
    for name in GROUPS:
        option, keys = getattr(settings, name), values[name]
        own = keys.pop("own") or {}
        kept = ("_target_", *option.SHARED) if option.kind == "own" else keys
        values[name] = {key: keys[key] for key in kept if key != "_target_" or keys[key]} | own
    return values


def maker(option: Option | Mapping[str, Any], **offered: Any) -> partial:
    """The target, with the option's keys and with what is `offered`, as far as it takes them.

    A key of the built-in options is passed only if the target takes it, since an experiment may set it for another.
    """
    if isinstance(option, Option):
        schema = {entry.name for entry in fields(option)}
        own = {"_target_": option._target_, **option.own}
        listed = {} if option.kind == "own" else {key: getattr(option, key) for key in schema - {"own", "_target_"}}
    else:
        schema, own, listed = set(), dict(option), {}
    try:
        made = instantiate(literal(own), _partial_=True, _convert_="all")
    except InstantiationException as error:
        cause = error
        while cause.__cause__ is not None:
            cause = cause.__cause__  # type: ignore[assignment]
        raise InputError(
            f"Cannot build {own['_target_']}: {cause}. A _target_ names a class or a function, in an installed module "
            "or in one in the working folder or under --config-dir."
        ) from None
    parameters = inspect.signature(made.func).parameters
    anything = not listed and any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    arguments = {key: value for key, value in offered.items() if key in parameters}
    for key, value in (listed | made.keywords).items():
        empty = value is None or (isinstance(value, dict) and set(value.values()) == {None})
        if key not in schema or ((key in parameters or anything) and not empty):
            arguments[key] = value
    try:
        inspect.signature(made.func).bind_partial(*made.args, **arguments)
    except TypeError as error:
        raise InputError(f"{own['_target_']} {error}. Check the option's keys.") from None
    return partial(made.func, *made.args, **arguments)


def build(option: Option | Mapping[str, Any], **offered: Any) -> Any:
    make = maker(option, **offered)
    try:
        inspect.signature(make).bind()
    except TypeError as error:
        raise InputError(f"{make.func.__name__} is {error}. Add it to the option's keys.") from None
    return make()


@contextmanager
def importable(settings: Settings, folders: Sequence[str]) -> Iterator[None]:
    """The modules in these folders, but only if a target may need them: a folder of data is no place to import from."""
    before = sys.path[:]
    if any(target.partition(".")[0] not in INSTALLED for target in _targets(plain(settings))):
        sys.path[:0] = folders
    try:
        yield
    finally:
        sys.path[:] = before


def _targets(value: Any) -> Iterator[str]:
    if isinstance(value, dict) and value.get("_target_"):
        yield str(value["_target_"])
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _targets(item)
