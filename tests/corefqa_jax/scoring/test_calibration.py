import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, logit
from torchmetrics.functional import classification

from corefqa_jax.scoring import calibration
from corefqa_jax.scoring.calibration import Evidence, Scale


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
    given, right = overconfident(20_000)
    scale = Scale.fit(list(map(Evidence, given)), right)
    assert (scale.slope, scale.intercept) == pytest.approx((0.5, -0.7), abs=0.04)
    always_right = Scale.fit([Evidence(0.2), Evidence(0.9)] * 30, [True] * 60)
    assert always_right([Evidence(0.5)]) == pytest.approx([61 / 62], abs=0.01)


def test_a_fit_finds_what_the_tags_and_the_number_of_parts_add():
    generator = np.random.default_rng(0)
    (given, of_tags), parts = generator.uniform(0.01, 0.99, (2, 20_000)), generator.integers(0, 4, 20_000)
    odds = 0.5 * logit(given) + 0.3 * logit(of_tags) + 1.5 * (parts > 1) - (parts == 0)
    scale = Scale.fit(list(map(Evidence, given, of_tags, parts)), generator.uniform(size=20_000) < expit(odds))
    assert (scale.slope, scale.tags, scale.several, scale.none) == pytest.approx((0.5, 0.3, 1.5, -1), abs=0.1)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.floats(0, 1), min_size=1), st.sampled_from([None, Scale(0.3, 1.0, 50), Scale(2.0, -1.0, 50)]))
def test_confidences_keep_their_order_and_share_at_most_one(probabilities, scale):
    found = calibration.confidences(list(map(Evidence, probabilities)), scale)
    assert found == sorted(found, reverse=True) and found[-1] >= 0 and sum(found) <= 1 + 1e-9
    assert found[0] == calibration.confidences([Evidence(probabilities[0])], scale)[0]
