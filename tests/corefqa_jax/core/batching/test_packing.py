import collections
import types

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from corefqa_jax.core.batching import packing
from corefqa_jax.runtime import layout
from tests import helpers

JOINED, _ = helpers.model_parts(joined=True)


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
    found = layout.fewest(rows, shards, per_device)
    assert found.microbatches * found.rows >= rows and found.rows % shards == 0 and found.rows <= shards * per_device


@settings(derandomize=True, max_examples=100, deadline=None)
@given(
    st.lists(
        st.integers(1, 64).map(lambda n: [n]) | st.integers(2, 3).map(lambda n: [64] * n), min_size=1, max_size=80
    ),
    *(st.integers(1, 12), st.integers(3, 5), st.integers(1, 8), st.integers(1, 4)),
)
def test_a_joined_question_is_whole_in_one_pass_on_any_mesh(lengths, batch_size, most, shards, per_device):
    order = packing.JoinedOrder(lengths, 64, batch_size, 0, most)
    windows = [types.SimpleNamespace(question=q, length=n) for q, each in enumerate(lengths) for n in each]
    fewest = layout.fewest(order.max_rows, shards, per_device, order.group_size)
    passes, size = fewest.microbatches, fewest.rows
    assert order.steps_per_epoch == -(-len(lengths) // batch_size) and size % shards == 0 and order.group_size <= most
    for epoch in (1, 0):
        where = collections.defaultdict(list)
        for step in range(order.steps_per_epoch):
            rows = [[windows[i] for i in row] for row in order.rows(epoch * order.steps_per_epoch + step)]
            laid = fewest.laid(JOINED, rows)
            assert 0 < len(laid) <= passes * size and all(sum(w.length for w in row) <= 64 for row in laid)
            for number, row in enumerate(laid):
                for window in row:
                    where[window.question].append((step, number // size, number))
        for question, each in enumerate(lengths):
            step, one_pass, first = where[question][0]
            assert where[question] == [(step, one_pass, first + more) for more in range(len(each))]


def test_long_passages_are_mixed_with_short_ones_anew_in_each_epoch():
    order = packing.JoinedOrder([[40]] * 60 + [[64, 64]] * 30, 64, 3, 0, 4)
    first, second = ([order.rows(epoch * 30 + step) for step in range(30)] for epoch in (0, 1))
    assert sum(len({row[0] < 60 for row in rows}) == 2 for rows in first) >= 10
    assert sum(rows in first for rows in second) <= 3
