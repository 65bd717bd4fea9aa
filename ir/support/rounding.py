"""Whole numbers, rounded upwards."""


def divide_up(count: int, size: int) -> int:
    """How many pieces of `size` cover `count`."""
    return -(-count // size)


def round_up(count: int, multiple: int) -> int:
    return count + -count % multiple
