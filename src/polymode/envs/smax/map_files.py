"""Reading and checking a map's description."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import msgspec

from polymode.envs.smax.maps import MAPS, MAX_KINDS, MAX_TEAM, RANDOM, STANDARD_UNITS, Map, Unit
from polymode.errors import UsageError, unknown
from polymode.text import decode, parse

MAX_FILE_BYTES = 1_000_000
_CHOICES = {"start": ("sides", "smacv2"), "enemy_script": ("smax", "retaliate")}


def read_map(name_or_path: str | Path) -> dict[str, Any]:
    """The full description, in plain JSON types, of a built-in map or a .json or .toml file."""
    name, path = str(name_or_path), Path(name_or_path)
    if name.lower() in MAPS:
        battle = check_map(MAPS[name.lower()])
    elif path.suffix or len(path.parts) > 1:
        try:
            battle = check_map(_parse(path))
        except UsageError as error:
            raise UsageError(f"Map file {name}: {error}") from None
    else:
        raise unknown("SMAX map", name, MAPS)
    return msgspec.json.decode(msgspec.json.encode(battle))


def check_map(description: object) -> Map:
    """Turn a description into a `Map`, or say what is wrong with it."""
    if not isinstance(description, Mapping):
        raise UsageError("A map is a table of keys, with at least `allies` and `enemies`.")
    _check_keys("map key", description, Map.__struct_fields__)
    fields = dict(description)
    for team in ("allies", "enemies"):
        if isinstance(fields.get(team), Mapping):
            fields[team] = _spell_out(team, fields[team])
    if isinstance(fields.get("units"), Mapping):
        fields["units"] = {name: _unit(name, given) for name, given in fields["units"].items()}
    for key, choices in _CHOICES.items():
        if isinstance(fields.get(key), str):
            _check_keys(key, [fields[key]], choices)
    try:
        battle = msgspec.convert(fields, Map)
    except msgspec.ValidationError as error:
        raise UsageError(f"{error}.".replace("`$.", "`")) from None
    if len(battle.kinds) > MAX_KINDS:
        raise UsageError(f"A map has at most {MAX_KINDS} kinds of unit, the standard six included.")
    _check_keys("unit", battle.allies + battle.enemies, [*battle.kinds, RANDOM])
    _check_start(battle)
    return battle


def _parse(path: Path) -> object:
    form = path.suffix[1:].upper()
    if form not in ("JSON", "TOML"):
        raise UsageError("The name must end in .json or .toml.")
    try:
        with path.expanduser().open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise UsageError(f"{error.strerror}.") from None
    if len(data) > MAX_FILE_BYTES:
        raise UsageError(f"It is larger than the limit of {MAX_FILE_BYTES:,} bytes.")
    try:
        return parse(decode(data), path.suffix)
    except ValueError as error:
        raise UsageError(f"It is not valid {form}: {str(error).rstrip('.')}.") from None


def _check_keys(kind: str, names: Collection[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise unknown(kind, name, known)


def _spell_out(team: str, counts: Mapping[str, Any]) -> list[str]:
    """`{"stalker": 2}` as `["stalker", "stalker"]`: a list keeps its order wherever it is saved."""
    for name, count in counts.items():
        if type(count) is not int or count < 0:
            raise UsageError(f"`{team}.{name}` must be a whole number of units, not {count!r}.")
    total = sum(counts.values())
    if not 1 <= total <= MAX_TEAM:
        raise UsageError(f"`{team}` has {total} units. A team has 1 to {MAX_TEAM}.")
    return [name for name, count in counts.items() for _ in range(count)]


def _unit(name: str, given: object) -> Unit:
    """A standard kind with some figures changed, or a new kind with all of them given."""
    if name == RANDOM:
        raise UsageError(f"{RANDOM!r} stands for a drawn kind and cannot name a unit.")
    if not isinstance(given, Mapping):
        raise UsageError(f"`units.{name}` must be a table of figures, such as `health`.")
    _check_keys(f"`units.{name}` figure", given, Unit.__struct_fields__)
    standard = msgspec.structs.asdict(STANDARD_UNITS[name]) if name in STANDARD_UNITS else {}
    try:
        return msgspec.convert(standard | dict(given), Unit)
    except msgspec.ValidationError as error:
        message = f"`units.{name}`: {error}.".replace("`$.", "`")
        if not standard and "missing" in str(error):
            message += f" Only {', '.join(STANDARD_UNITS)} have default figures."
        raise UsageError(message) from None


def _check_start(battle: Map) -> None:
    spread, units = battle.start_spread, len(battle.allies) + len(battle.enemies)
    if battle.start == "smacv2":
        return
    if battle.start == "sides":
        points = [(battle.width / 4, battle.height / 2)]
    elif len(points := battle.start) != units:
        raise UsageError(
            f"`start` has {len(points)} points for {units} units. Give one [x, y] a unit, "
            "allies first."
        )
    for x, y in points:
        if not (spread <= x <= battle.width - spread and spread <= y <= battle.height - spread):
            raise UsageError(
                f"A unit that starts within {spread:g} (`start_spread`) of [{x:g}, {y:g}] "
                f"can be off the {battle.width:g} x {battle.height:g} map."
            )
