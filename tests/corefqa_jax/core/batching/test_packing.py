import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from corefqa_jax.core.batching import packing
from corefqa_jax.training import feed


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.integers(1, 64), min_size=1, max_size=200), st.integers(1, 20), st.integers(0, 3))
def test_each_epoch_holds_each_window_once_in_rows_that_fit(lengths, batch_size, seed):
    order = packing.DataOrder(lengths, 64, len(lengths), batch_size, seed)
    assert order.steps_per_epoch == -(-len(lengths) // batch_size)
    for epoch in (2, 0):
        updates = [order.rows(epoch * order.steps_per_epoch + step) for step in range(order.steps_per_epoch)]
        rows = [row for update in updates for row in update]
        assert sorted(index for row in rows for index in row) == list(range(len(lengths)))
        assert all(sum(lengths[i] for i in row) <= 64 and 0 < len(row) <= packing.SLOTS for row in rows)
        assert all(0 < len(update) <= order.max_rows for update in updates)


def test_the_plan_depends_on_seed_and_epoch_alone():
    lengths = np.random.default_rng(0).integers(10, 64, 100)
    one, again, other = (packing.DataOrder(lengths, 64, 100, 10, seed) for seed in (0, 0, 1))
    assert [one.rows(step) for step in range(30)][23] == again.rows(23) != other.rows(23)
    assert one.rows(3) != one.rows(13)


def test_packing_is_tight():
    assert len(packing.pack(np.array([40, 24, 30, 34, 10, 54] * 10), 64)) == 30


@settings(derandomize=True, deadline=None)
@given(st.integers(1, 100), st.integers(1, 16), st.integers(1, 16))
def test_any_update_fits_any_mesh(rows, shards, per_device):
    microbatches, size = feed.batch_shape(rows, shards, per_device)
    assert microbatches * size >= rows and size % shards == 0 and size <= shards * per_device
