"""Covers a long sequence with overlapping windows."""

PART_CHARACTERS = 20_000
PART_OVERLAP = 1_000


def window_starts(length: int, size: int, overlap: int) -> list[int]:
    """Evenly spread starts of full windows, such that any stretch of `overlap` items lies whole in one."""
    if length <= size:
        return [0]
    steps = -(-(length - size) // (size - overlap))
    return [step * (length - size) // steps for step in range(steps + 1)]


def text_windows(text: str, size: int, overlap: int) -> list[str]:
    return [text[start : start + size] for start in window_starts(len(text), size, overlap)]


def text_parts(text: str) -> list[str]:
    """The most that is tokenised, sent or cached as one. Tokenising takes a hundred times a text's size in memory."""
    return text_windows(text, PART_CHARACTERS, PART_OVERLAP)
