"""What a run is: its environment, method, seed, budget and settings, all resolved."""

import platform
from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from dataclasses import asdict, dataclass, field, replace
from importlib.metadata import version
from typing import Any

import jax
import msgspec

import polymode
from polymode.envs.adapters.own import located
from polymode.envs.declared import declared_by
from polymode.envs.family import Definition, Rules
from polymode.envs.features import Features
from polymode.envs.pool.hosted import Hosted
from polymode.envs.registry import Env, build, features_of, open_environment, presets_of
from polymode.errors import UsageError, whole_number
from polymode.methods.base import Method
from polymode.methods.fields import as_saved, declared_by_user, tunable_values, with_values
from polymode.methods.registry import MethodEntry, MethodLike, built_in_method, find_method
from polymode.methods.settings import LOOP_SETTINGS, Settings
from polymode.randomness import MAX_SEED
from polymode.runs.consent import OWN, Consent
from polymode.runs.defaults import (
    DEFAULTS,
    checked_presets,
    default_encoder,
    defaults_for,
    scaled_defaults,
)
from polymode.runs.migrations import FORMAT
from polymode.runs.options import merge_options, plain_keys
from polymode.runs.settings import make_settings, unchecked_settings
from polymode.spec import Scales, Spec
from polymode.types import Task
from polymode.user_code import Code, blamed_on, given_code

MAX_STEPS = 10**11
_LIBRARIES = "jax", "jaxlib", "equinox", "optax", "numpy", "safetensors"


@dataclass(frozen=True)
class Origin:
    """Where a run's first weights came from, and which parts had none there."""

    run: str
    steps: int
    copied: tuple[str, ...]
    fresh: tuple[str, ...]

    @property
    def mode(self) -> int | None:
        """The mode of that run that this one was distilled from, if it was."""
        kind, _, number = self.copied[0].partition(" ") if self.copied else ("", "", "")
        return int(number) if kind == "mode" and number.isdecimal() else None

    def __str__(self) -> str:
        fresh = f" New: {', '.join(self.fresh)}." if self.fresh else ""
        return f"Copied from {self.run} at step {self.steps:,}: {', '.join(self.copied)}.{fresh}"


@dataclass(frozen=True)
class EarlierBudget:
    """A budget of `steps`, which the run followed `until` that step."""

    steps: int
    until: int

    def __str__(self) -> str:
        return str(self.steps) if self.until == self.steps else f"{self.until}/{self.steps}"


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
    # The class of a user's own method.
    method_code: Code | None = None
    # Of the derived features that the networks read, if any.
    features_version: int | None = None
    # The settings that came from the user's own presets.
    preset_keys: tuple[str, ...] = field(default=(), compare=False)
    consent: Consent = field(default=OWN, compare=False)
    # Those that `resume` has replaced, oldest first.
    earlier_budgets: tuple[EarlierBudget, ...] = ()
    # The edition of the defaults that it was resolved with, and what the user set instead.
    defaults: int = DEFAULTS
    given_keys: tuple[str, ...] = field(default=(), compare=False)
    # The runs that it learns a best response to, by the names that they had.
    partners: tuple[str, ...] = ()

    @classmethod
    def resolve(
        cls,
        definition: Definition,
        rules: Rules,
        method: MethodLike | MethodEntry,
        options: Mapping[str, Any],
    ) -> "RunConfig":
        entry, given, declared = find_method(method), plain_keys(options), declared_by(rules)
        entry.check_suits(definition.name, rules.spec)
        hosted = isinstance(rules, Hosted)
        preset = defaults_for(presets_of(definition.family, rules.spec, hosted), entry)
        if not hosted:
            budget = (
                whole_number("steps", given["steps"], 1, MAX_STEPS) if "steps" in given else None
            )
            fields = msgspec.structs.fields(entry.settings)
            fallback = {
                f.name: f.default for f in fields if f.name not in declared_by_user(entry.settings)
            }
            fallback.pop("encoder", None)
            preset = scaled_defaults(fallback | preset, budget, jax.default_backend())
        own: dict[str, Any] = {}
        for presets in declared.presets, given.pop("presets", None):
            own |= {} if presets is None else defaults_for(checked_presets(presets, entry), entry)
        # Whoever says how much to evaluate gets that much.
        if {"evals", "eval_episodes"} & {*own, *given}:
            preset.pop("eval_share", None)
        values = {"seed": 0} | preset | own | given
        seed = whole_number("seed", values.pop("seed"), 0, MAX_SEED)
        steps = whole_number("steps", values.pop("steps"), 1, MAX_STEPS)
        settings = make_settings(entry, values, lambda named: OWN.opened(given_code(named)))
        if settings.opening and rules.spec.action_kind != "discrete":
            raise UsageError(
                f"opening needs discrete actions, and those of {definition.name} are "
                f"{rules.spec.action_kind}."
            )
        if settings.features is True and declared.features:
            settings = with_values(settings, {"features": Code.of(declared.features)})
        scales = rules.scales if isinstance(rules, Hosted) else definition.scales
        config = cls(
            definition,
            rules.version,
            rules.spec,
            scales,
            entry.name,
            seed,
            steps,
            settings,
            method_code=entry.code,
            preset_keys=tuple(own),
            given_keys=(*own, *given),
        )
        features = config.features()
        if settings.recall and (hosted or not (features and features.record())):
            raise UsageError(
                "recall needs derived features that keep a record, as Hanabi's do. "
                "For a learned memory, set network=gru."
            )
        if "encoder" not in {*values, *declared_by_user(entry.settings)}:
            encoder = {"encoder": default_encoder(rules.spec, features)}
            config = replace(config, settings=with_values(settings, encoder))
        return replace(config, features_version=None if features is None else features.version)

    def following(self, earlier: "RunConfig", keys: Iterable[str]) -> "RunConfig":
        """If `earlier` had older defaults: with its values for those `keys` that were not set."""
        theirs = msgspec.structs.asdict(earlier.settings)
        unset = {*keys} & {*theirs} & {*self.settings.__struct_fields__} - {*self.given_keys}
        if earlier.defaults == self.defaults:
            return self
        kept = {key: theirs[key] for key in unset if not isinstance(theirs[key], Code)}
        return replace(self, settings=with_values(self.settings, kept))

    @property
    def code(self) -> list[Code]:
        """The user's classes that its policy needs."""
        named = self.method_code, *msgspec.structs.astuple(self.settings)
        return [code for code in named if isinstance(code, Code)]

    def with_code(self, consent: Consent) -> "RunConfig":
        """With those classes at hand."""
        opened = replace(self, consent=consent)
        if not self.code:
            return opened
        opened = replace(opened, method_code=self.method_code and consent.opened(self.method_code))
        saved = as_saved(opened.entry.settings, msgspec.structs.asdict(self.settings))
        settings = make_settings(opened.entry, saved, lambda named: consent.opened(Code(named)))
        return replace(opened, settings=settings)

    @property
    def entry(self) -> MethodEntry:
        return find_method(self.method_code) if self.method_code else built_in_method(self.method)

    def new_method(self, task: Task) -> Method:
        with blamed_on(self.method) if self.code else nullcontext():
            return self.entry.build(task, self.settings)

    def features(self) -> Features | None:
        """As the run's networks know them."""
        chosen, features = self.settings.features, None
        if isinstance(chosen, Code):
            with blamed_on(f"{chosen.name}()"):
                features = chosen.value(self.spec)
        elif chosen:
            features = features_of(self.environment)
        version = self.features_version
        return features if features is None or version is None else features.as_of(version)

    @property
    def program_key(self) -> tuple[Any, ...]:
        """Runs that agree on this can share one compiled program."""
        free = {*tunable_values(self.settings), *LOOP_SETTINGS}
        fixed = {k: v for k, v in msgspec.structs.asdict(self.settings).items() if k not in free}
        task = self.environment, self.spec, self.scales, self.features_version, self.partners
        return *task, self.method, [code.value for code in self.code], fixed

    def as_dict(self) -> dict[str, Any]:
        versions = {"polymode": polymode.__version__, "python": platform.python_version()}
        return {
            "format": FORMAT,
            "env": self.environment.name,
            "method": self.method,
            "method_code": self.method_code,
            "seed": self.seed,
            "steps": self.steps,
            "earlier_budgets": list(map(asdict, self.earlier_budgets)),
            "settings": msgspec.structs.asdict(self.settings),
            "defaults": self.defaults,
            "features_version": self.features_version,
            "preset_keys": list(self.preset_keys),
            "env_options": self.environment.options,
            "init": self.init and asdict(self.init),
            "partners": list(self.partners),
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
        """It imports nothing, so a run that names classes needs `with_code` before it can play."""
        environment, code = saved["environment"], msgspec.convert(saved["method_code"], str | None)
        if code is None:
            entry = built_in_method(saved["method"])
            values = as_saved(entry.settings, saved["settings"])
            name, settings = entry.name, make_settings(entry, values, Code)
        else:
            name, settings = Code(code).name, unchecked_settings(saved["settings"])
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
            name,
            whole_number("seed", saved["seed"], 0, MAX_SEED),
            whole_number("steps", saved["steps"], 1, MAX_STEPS),
            settings,
            msgspec.convert(saved.get("init"), Origin | None),
            msgspec.convert(saved.get("track", ()), tuple[str, ...]),
            None if code is None else Code(code),
            msgspec.convert(saved["features_version"], int | None),
            msgspec.convert(saved.get("preset_keys", ()), tuple[str, ...]),
            partners=msgspec.convert(saved.get("partners", ()), tuple[str, ...]),
            defaults=msgspec.convert(saved.get("defaults", 1), int),
            earlier_budgets=msgspec.convert(
                saved.get("earlier_budgets", ()), tuple[EarlierBudget, ...]
            ),
        )

    def rules(self, env: Env | None = None, options: Mapping[str, Any] | None = None) -> Rules:
        """The run's own environment, or `env` if the run's policy fits it; with other `options`."""
        definition, rules = self.opened(env, options)
        check_fit(definition.name, rules.spec, self.spec)
        return rules

    def opened(
        self, env: Env | None, options: Mapping[str, Any] | None
    ) -> tuple[Definition, Rules]:
        """The same, whether the policy fits or not."""
        own, name = self.environment, self.environment.name
        # An object stands in for the run's own environment. Another name has its own options.
        saved = own.options if not isinstance(env, str) or env == name else {}
        merged = merge_options(saved, options or {})
        if env is not None:
            return open_environment(env, merged)
        try:
            found = located(own)
            if own.names_code:
                self.consent.check_environment(own, found.data["target"])
            rules = build(replace(found, options=merged))[0]
        except UsageError:
            raise
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise UsageError(f"The run's definition of {name} is damaged: {error!r}.") from None
        if rules.version != self.environment_version:
            raise UsageError(
                f"The run used version {self.environment_version} of {name}, "
                f"and this release has version {rules.version}."
            )
        return replace(own, options=merged), rules


def misfit(name: str, spec: Spec, trained: Spec) -> str | None:
    """Why a policy cannot play there as it is."""
    sizes = "agents", "action_kind", "action_counts", "action_choices", "obs_size", "turn_based"
    for size in sizes:
        if getattr(spec, size) != getattr(trained, size):
            return (
                f"The policy does not fit {name}: that has {size} = {getattr(spec, size)}, "
                f"and the policy was trained with {getattr(trained, size)}."
            )
    return None


def check_fit(name: str, spec: Spec, trained: Spec) -> None:
    if cause := misfit(name, spec, trained):
        raise UsageError(cause)
