"""Arrays of NumPy's rarer kinds, as inputs of the Python package."""

import numpy as np
import pytest
import taper


def test_a_mask_is_not_dropped(program, image, offset):
    model = taper.load(program)
    with pytest.raises(taper.InvalidArgumentError, match=r"input 0 \('image'\) has masked"):
        model(np.ma.masked_less(image, 2), offset)
    np.testing.assert_array_equal(model(np.ma.array(image), offset)[0], model(image, offset)[0])
