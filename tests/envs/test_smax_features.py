import jax.numpy as jnp
import numpy as np

from polymode.envs.smax import BattleFeatures, Smax, read_map
from polymode.envs.smax.state import FIRST_ATTACK, STOP
from polymode.randomness import new_key


def test_features_of_a_worked_position():
    rules = Smax(read_map("3m"))
    state = rules.reset(new_key(0), 1)

    def column(*values):
        return jnp.array(values)[:, None]

    # The enemies are 2, 4 and 6.5 from the first ally, whose range is 5. The third ally is dead.
    units = state.units._replace(
        x=column(10.0, 10, 10, 12, 14, 16.5),
        y=column(10.0, 11, 12, 10, 10, 10),
        health=column(45.0, 45, 0, 45, 18, 9),
    )
    last = column(STOP, FIRST_ATTACK + 1, FIRST_ATTACK, STOP, STOP, STOP)
    obs = rules.observe(state._replace(units=units, last_actions=last)).obs
    first, _, dead = BattleFeatures(rules.map)(obs)[0]
    expected = [[1, 2 / 3, 0.25], [1, 1, 0], [1, 0.4, 0.2], [0, 1, 0], [1, 0, 0], [0, 0.5, 0]]
    np.testing.assert_allclose(first.reshape(6, 3), expected, atol=1e-5)
    assert not dead.any()
