"""Steps a second of our environments and of the peers', with observations, under random play."""

from functools import partial
from typing import Any

from jaxtyping import Array, PRNGKeyArray

import polymode
from benchmarks.harness import header, peer_output, row
from benchmarks.peers.random_play import Frame, Simulator, Storage, best_rate

ENVS = "hanabi:2", "hanabi:5", "smax:3m", "smax:2s3z", "smax:27m_vs_30m"


def ours(name: str, games: int) -> Simulator:
    env = polymode.make(name, num_envs=games)

    def reset(key: PRNGKeyArray) -> Frame:
        state, seen = env.reset(key)
        return Frame(state, seen.legal, None)

    def step(state: Any, actions: Array, _key: PRNGKeyArray) -> Frame:
        state, seen, outcome = env.step(state, actions)
        return Frame(state, seen.legal, (seen.obs, seen.state, seen.hidden, outcome))

    return Simulator(reset, step)


def stepping(names: list[str]) -> None:
    header("Environment", "Frames", "polymode", "JaxMARL", "Ratio")
    for name in names or ENVS:
        peers = map(float, peer_output("jaxmarl_stepping", name).split())
        for storage, peer in zip(Storage, peers, strict=True):
            rate = best_rate(partial(ours, name), storage)
            row(f"`{name}`", storage.value, f"{rate:,.0f}", f"{peer:,.0f}", f"{rate / peer:.1f}")
        if "hanabi" in name:
            row(f"`{name}`", "OpenSpiel", f"{float(peer_output('openspiel_stepping', name)):,.0f}")
