import pytest

from tests import fuzzing


@pytest.mark.parametrize("parser", fuzzing.PARSERS)
def test_damaged_input_is_read_or_refused_with_our_own_error(tmp_path, parser):
    outcomes = {fuzzing.attempt(parser, seed, tmp_path) for seed in range(300)}
    assert outcomes == {True, False}
