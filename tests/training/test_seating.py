import numpy as np

from polymode.play.preprocessing import as_bytes


def test_a_features_last_bit_does_not_change_its_byte():
    pairs = [(top, bottom) for bottom in range(1, 51) for top in range(bottom + 1)]
    top, bottom = np.array(pairs).T
    fractions = np.float32(top / bottom)
    nearest = (510 * top + bottom) // (2 * bottom)
    for toward in np.float32([0, 1]):
        np.testing.assert_array_equal(as_bytes(np.nextafter(fractions, toward)), nearest)
