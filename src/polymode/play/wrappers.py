"""What stands around a method's own actor once it plays outside training."""

from polymode.nets.actors.base import Actor
from polymode.nets.actors.latent import LatentActor
from polymode.nets.actors.scaled import ScaledActor
from polymode.nets.scaling import InputStatistics
from polymode.play.preprocessing import Preprocessor
from polymode.play.recalling import RecallingActor


def playable(preprocessor: Preprocessor, actor: Actor) -> Actor:
    """Outside training nothing else keeps the record or supplies the latent."""
    actor = RecallingActor(actor, preprocessor) if preprocessor.record else actor
    return LatentActor(actor, preprocessor.latents) if preprocessor.latents else actor


def unwrapped(actor: Actor) -> tuple[Actor, InputStatistics | None]:
    """The method's own actor, and the statistics of its inputs."""
    actor = actor.actor if isinstance(actor, LatentActor) else actor
    actor = actor.actor if isinstance(actor, RecallingActor) else actor
    return (actor.actor, actor.statistics) if isinstance(actor, ScaledActor) else (actor, None)
