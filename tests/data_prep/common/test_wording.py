from data_prep.common.wording import counted


def test_only_one_is_singular():
    assert [counted(count, "step") for count in (0, 1, 1200)] == ["0 steps", "1 step", "1,200 steps"]
    assert [counted(count, "row has", "rows have") for count in (1, 2)] == ["1 row has", "2 rows have"]
