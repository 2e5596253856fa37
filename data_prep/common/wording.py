"""Numbers in sentences."""


def counted(count: int, one: str, several: str = "") -> str:
    """As in "1 step" and "1,200 steps". `several` is for where an s is not enough, as in "row has" and "rows have"."""
    return f"{count:,} {one if count == 1 else several or one + 's'}"
