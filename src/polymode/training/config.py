"""What a run is: its environment, method, seed, budget and settings, all resolved."""

import platform
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from importlib.metadata import version
from typing import Any

import msgspec

import polymode
from polymode.envs.base import Environment
from polymode.envs.registry import Definition, build, open_environment
from polymode.errors import UsageError, whole_number
from polymode.methods.registry import find_method
from polymode.methods.settings import Settings
from polymode.randomness import MAX_SEED
from polymode.training.options import make_settings, plain_keys
from polymode.training.presets import defaults
from polymode.types import Spec

# The run format. Raise it, with a migration, whenever an older folder would not open as it is.
FORMAT = 1
MAX_STEPS = 10**11
_LIBRARIES = "jax", "jaxlib", "equinox", "optax", "numpy", "safetensors"


@dataclass(frozen=True)
class RunConfig:
    environment: Definition
    environment_version: int
    spec: Spec
    method: str
    seed: int
    steps: int
    settings: Settings

    @classmethod
    def resolve(
        cls, definition: Definition, rules: Environment, method: str, options: Mapping[str, Any]
    ) -> "RunConfig":
        entry = find_method(method)
        values = {"seed": 0} | defaults(definition.family, rules.spec, entry) | plain_keys(options)
        seed = whole_number("seed", values.pop("seed"), 0, MAX_SEED)
        steps = whole_number("steps", values.pop("steps"), 1, MAX_STEPS)
        settings = make_settings(entry, values)
        return cls(definition, rules.version, rules.spec, entry.name, seed, steps, settings)

    def as_dict(self) -> dict[str, Any]:
        versions = {"polymode": polymode.__version__, "python": platform.python_version()}
        return {
            "format": FORMAT,
            "env": self.environment.name,
            "method": self.method,
            "seed": self.seed,
            "steps": self.steps,
            "settings": msgspec.structs.asdict(self.settings),
            "versions": versions | {name: version(name) for name in _LIBRARIES},
            "environment": {
                "family": self.environment.family,
                "version": self.environment_version,
                "spec": asdict(self.spec),
                "data": self.environment.data,
            },
        }

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "RunConfig":
        entry, environment = find_method(saved["method"]), saved["environment"]
        return cls(
            Definition(str(saved["env"]), str(environment["family"]), dict(environment["data"])),
            environment["version"],
            msgspec.convert(environment["spec"], Spec),
            entry.name,
            whole_number("seed", saved["seed"], 0, MAX_SEED),
            whole_number("steps", saved["steps"], 1, MAX_STEPS),
            make_settings(entry, saved["settings"]),
        )

    def rules(self, env: str | Environment | None = None) -> Environment:
        """The run's own environment, or `env` if the run's policy fits it."""
        if env is not None:
            definition, rules = open_environment(env)
            _check_fit(definition.name, rules.spec, self.spec)
            return rules
        name = self.environment.name
        try:
            rules = build(self.environment)
        except UsageError:
            raise
        except (KeyError, TypeError, ValueError) as error:
            raise UsageError(f"The run's definition of {name} is damaged: {error!r}.") from None
        if rules.version != self.environment_version:
            raise UsageError(
                f"The run used version {self.environment_version} of {name}, "
                f"and this release has version {rules.version}."
            )
        _check_fit(name, rules.spec, self.spec)
        return rules


def _check_fit(name: str, spec: Spec, trained: Spec) -> None:
    for field in "agents", "action_counts", "obs_size", "turn_based":
        if getattr(spec, field) != getattr(trained, field):
            raise UsageError(
                f"The policy does not fit {name}: that has {field} = {getattr(spec, field)}, "
                f"and the policy was trained with {getattr(trained, field)}."
            )
