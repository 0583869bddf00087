"""A pair's default settings: the only place where an environment meets a method's name."""

from collections.abc import Mapping
from typing import Any

from polymode.envs.features import Features
from polymode.envs.presets import Presets
from polymode.errors import UsageError, unknown
from polymode.methods.fields import declared_by_user
from polymode.methods.registry import METHODS, MethodEntry
from polymode.nets.encoders.structured import has_structure
from polymode.spec import Spec
from polymode.user_code import given_code, looks_like_code

# Raised when a release changes defaults, so that work begun under the old ones can go on.
DEFAULTS = 4
# An accelerator is far from full with a CPU's batch.
ACCELERATOR_SCALE = 8
BATCH_SETTINGS = "num_envs", "batch_size", "buffer_steps"


def defaults_for(presets: Presets, method: MethodEntry) -> dict[str, Any]:
    # A group's entry may hold a setting that one of its methods does without. A default that a
    # user wrote into their own method gives way only to an entry for that method.
    shared = {"steps", *method.settings.__struct_fields__} - declared_by_user(method.settings)
    values: dict[str, Any] = {}
    for group in "all", *method.build.groups:
        values |= {key: value for key, value in presets.get(group, {}).items() if key in shared}
    return values | presets.get(method.name, {})


def default_encoder(spec: Spec, features: Features | None) -> str:
    """Derived features already say what matters, and plain layers read them fastest."""
    return "structured" if features is None and has_structure(spec) else "flat"


def checked_presets(given: Any, method: MethodEntry) -> Presets:
    """A user's own, from a mapping or from `FILE.py:NAME`, with no name misspelt."""
    presets = given_code(given).value if looks_like_code(given) else given
    if not isinstance(presets, Mapping) or not all(
        isinstance(x, Mapping) for x in presets.values()
    ):
        raise UsageError(
            'Presets pair "all", a group or a method with its settings, and are named as '
            f"FILE.py:NAME, not {given!r}."
        )
    entries = *METHODS.values(), method
    groups = {"all", *(name for entry in entries for name in (entry.name, *entry.build.groups))}
    names = {"steps", *(name for entry in entries for name in entry.settings.__struct_fields__)}
    for group, settings in presets.items():
        # A capital marks a user's class, whose settings are checked when it is trained.
        if str(group)[:1].isupper():
            continue
        if group not in groups:
            raise unknown("group in the presets", str(group), sorted(groups))
        for key in settings.keys() - names:
            raise unknown("setting in the presets", str(key), sorted(names))
    return Presets(presets)


def scaled_defaults(defaults: dict[str, Any], steps: int | None, backend: str) -> dict[str, Any]:
    """Larger batches on an accelerator, but never fewer updates than the defaults make."""
    if backend == "cpu":
        return defaults
    scale = ACCELERATOR_SCALE
    while scale > 1 and steps is not None and steps < scale * defaults["steps"]:
        scale //= 2
    return defaults | {k: defaults[k] * scale for k in ("steps", *BATCH_SETTINGS) if k in defaults}
