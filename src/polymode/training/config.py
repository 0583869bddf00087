"""What a run is: its environment, method, seed, budget and settings, all resolved."""

import platform
import sys
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from typing import Any

import jax
import msgspec

import polymode
from polymode.envs.hosted.environment import Hosted
from polymode.envs.outside import Rules
from polymode.envs.registry import Definition, Env, build, features_of, open_environment
from polymode.errors import UsageError, whole_number
from polymode.methods.registry import find_method
from polymode.methods.settings import Settings
from polymode.randomness import MAX_SEED
from polymode.spec import Scales, Spec
from polymode.training.devices import scaled_defaults
from polymode.training.options import make_settings, merge_options, plain_keys
from polymode.training.presets import defaults
from polymode.training.seating import Seating

# The run format. Raise it, with a migration, whenever an older folder would not open as it is.
FORMAT = 1
MAX_STEPS = 10**11
_LIBRARIES = "jax", "jaxlib", "equinox", "optax", "numpy", "safetensors"


@dataclass(frozen=True)
class Origin:
    """Where a run's first weights came from, and which parts had none there."""

    run: str
    steps: int
    copied: tuple[str, ...]
    fresh: tuple[str, ...]

    def __str__(self) -> str:
        fresh = f" New: {', '.join(self.fresh)}." if self.fresh else ""
        return f"Copied from {self.run} at step {self.steps:,}: {', '.join(self.copied)}.{fresh}"


@dataclass(frozen=True)
class RunConfig:
    environment: Definition
    environment_version: int
    spec: Spec
    scales: Scales | None
    method: str
    seed: int
    steps: int
    settings: Settings
    init: Origin | None = None
    track: tuple[str, ...] = ()

    @classmethod
    def resolve(
        cls, definition: Definition, rules: Rules, method: str, options: Mapping[str, Any]
    ) -> "RunConfig":
        entry = find_method(method)
        entry.check_suits(definition.name, rules.spec)
        given, preset = plain_keys(options), defaults(definition, rules, entry)
        if not isinstance(rules, Hosted):
            budget = (
                whole_number("steps", given["steps"], 1, MAX_STEPS) if "steps" in given else None
            )
            fallback = msgspec.structs.asdict(entry.settings())
            preset = scaled_defaults(fallback | preset, budget, jax.default_backend())
        values = {"seed": 0} | preset | given
        seed = whole_number("seed", values.pop("seed"), 0, MAX_SEED)
        steps = whole_number("steps", values.pop("steps"), 1, MAX_STEPS)
        settings = make_settings(entry, values)
        scales = rules.scales if isinstance(rules, Hosted) else None
        return cls(definition, rules.version, rules.spec, scales, entry.name, seed, steps, settings)

    def seating(self) -> Seating:
        features = features_of(self.environment) if self.settings.features else None
        mover_only = self.spec.turn_based and not self.settings.watches_off_turn
        return Seating(self.spec, features, self.scales, mover_only)

    def as_dict(self) -> dict[str, Any]:
        versions = {"polymode": polymode.__version__, "python": platform.python_version()}
        return {
            "format": FORMAT,
            "env": self.environment.name,
            "method": self.method,
            "seed": self.seed,
            "steps": self.steps,
            "settings": msgspec.structs.asdict(self.settings),
            "env_options": self.environment.options,
            "init": self.init and asdict(self.init),
            "track": list(self.track),
            "versions": versions | {name: version(name) for name in _LIBRARIES},
            "environment": {
                "family": self.environment.family,
                "version": self.environment_version,
                "spec": asdict(self.spec),
                "scales": self.scales and asdict(self.scales),
                "data": self.environment.data,
            },
        }

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "RunConfig":
        entry, environment = find_method(saved["method"]), saved["environment"]
        return cls(
            Definition(
                str(saved["env"]),
                str(environment["family"]),
                dict(environment["data"]),
                dict(saved["env_options"]),
            ),
            environment["version"],
            msgspec.convert(environment["spec"], Spec),
            msgspec.convert(environment["scales"], Scales | None),
            entry.name,
            whole_number("seed", saved["seed"], 0, MAX_SEED),
            whole_number("steps", saved["steps"], 1, MAX_STEPS),
            make_settings(entry, saved["settings"]),
            msgspec.convert(saved.get("init"), Origin | None),
            msgspec.convert(saved.get("track", ()), tuple[str, ...]),
        )

    def rules(self, env: Env | None = None, options: Mapping[str, Any] | None = None) -> Rules:
        """The run's own environment, or `env` if the run's policy fits it; with other `options`."""
        own, name = self.environment, self.environment.name
        # An object stands in for the run's own environment. Another name has its own options.
        saved = own.options if not isinstance(env, str) or env == name else {}
        merged = merge_options(saved, options or {})
        if env is not None:
            definition, rules = open_environment(env, merged)
            check_fit(definition.name, rules.spec, self.spec)
            return rules
        try:
            if own.names_code:
                print(f"This run names code, which runs now: {own.data['target']}", file=sys.stderr)
            rules = build(replace(own, options=merged))[0]
        except UsageError:
            raise
        except (KeyError, TypeError, ValueError) as error:
            raise UsageError(f"The run's definition of {name} is damaged: {error!r}.") from None
        if rules.version != self.environment_version:
            raise UsageError(
                f"The run used version {self.environment_version} of {name}, "
                f"and this release has version {rules.version}."
            )
        check_fit(name, rules.spec, self.spec)
        return rules


def check_fit(name: str, spec: Spec, trained: Spec) -> None:
    for field in (
        "agents",
        "action_kind",
        "action_counts",
        "action_choices",
        "obs_size",
        "turn_based",
    ):
        if getattr(spec, field) != getattr(trained, field):
            raise UsageError(
                f"The policy does not fit {name}: that has {field} = {getattr(spec, field)}, "
                f"and the policy was trained with {getattr(trained, field)}."
            )
