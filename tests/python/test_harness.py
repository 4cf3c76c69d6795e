"""The comparison that the other tests rest on."""

import numpy as np
import pytest
import torch
from harness import arrays, assert_match


@pytest.mark.parametrize(
    ("got", "wanted"),
    [
        ([0, 0], [1e-6, 2e-6]),
        ([1, 2.2, 3, 1e9], [1, 2, 3, 1e9]),
        ([np.nan, 1], [1, 1]),
        ([1, 1], [np.nan, 1]),
        ([np.inf, 1], [-np.inf, 1]),
    ],
)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_no_error_hides(got, wanted, dtype):
    got, wanted = ([arrays(torch.tensor(each, dtype=dtype))] for each in (got, wanted))
    assert_match(wanted, wanted)
    with pytest.raises(AssertionError):
        assert_match(got, wanted)
