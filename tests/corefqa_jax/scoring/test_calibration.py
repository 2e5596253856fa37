import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, logit
from torchmetrics.functional import classification

from corefqa_jax.scoring import calibration
from corefqa_jax.scoring.calibration import Scale


def overconfident(count):
    generator = np.random.default_rng(0)
    given = generator.uniform(0.01, 0.99, count)
    return given, generator.uniform(size=count) < expit(0.5 * logit(given) - 0.7)


def test_the_measures_are_torchmetrics():
    given, right = overconfident(500)
    given = given.round(2) + 0.001  # With ties, and none on the edge of a bin.
    tensors = torch.tensor(given), torch.tensor(right).long()
    assert calibration.measure(given, right) == {
        "mean": pytest.approx(given.mean()),
        "calibration_error": pytest.approx(classification.binary_calibration_error(*tensors, n_bins=10).item()),
        "auroc": pytest.approx(classification.binary_auroc(*tensors).item()),
    }
    assert calibration.measure([1.0], [True]) == {"mean": 1, "calibration_error": 0, "auroc": None}


def test_a_fit_finds_the_line_that_made_the_data():
    scale = Scale.fit(*overconfident(20_000))
    assert (scale.slope, scale.intercept) == pytest.approx((0.5, -0.7), abs=0.04)
    assert calibration.confidences([0.5], Scale.fit([0.2, 0.9] * 30, [True] * 60)) == pytest.approx([61 / 62], abs=0.01)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.floats(0, 1), min_size=1), st.sampled_from([None, Scale(0.3, 1.0, 50), Scale(2.0, -1.0, 50)]))
def test_confidences_keep_their_order_and_share_at_most_one(probabilities, scale):
    found = calibration.confidences([probabilities[0], *sorted(probabilities[1:], reverse=True)], scale)
    assert found == sorted(found, reverse=True) and found[-1] >= 0 and sum(found) <= 1 + 1e-9
    assert found[0] == calibration.confidences(probabilities[:1], scale)[0]
