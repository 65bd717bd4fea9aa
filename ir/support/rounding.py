"""Whole numbers, cut into pieces."""


def divide_up(count: int, size: int) -> int:
    """How many pieces of `size` cover `count`."""
    return (count + size - 1) // size


def round_up(count: int, multiple: int) -> int:
    return divide_up(count, multiple) * multiple


def balanced_piece(count: int, most: int) -> int:
    """The least size of piece that covers `count` in as few pieces as `most` does, so that no remainder is tiny."""
    return divide_up(count, divide_up(count, most))


def even_piece(count: int, most: int) -> int:
    """A size of piece up to `most`. It divides `count`, unless that would make it less than half as large."""
    most = min(count, most)
    return next((size for size in range(most, (most - 1) // 2, -1) if count % size == 0), most)
