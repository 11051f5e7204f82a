"""Covers a long sequence with overlapping windows."""


def window_starts(length: int, size: int, overlap: int) -> list[int]:
    """Evenly spread starts of full windows, such that any stretch of `overlap` items lies whole in one."""
    if length <= size:
        return [0]
    steps = -(-(length - size) // (size - overlap))
    return [step * (length - size) // steps for step in range(steps + 1)]


def text_windows(text: str, size: int, overlap: int) -> list[str]:
    return [text[start : start + size] for start in window_starts(len(text), size, overlap)]
