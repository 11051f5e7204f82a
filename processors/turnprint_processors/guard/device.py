"""Where a model runs, at what precision, and in what batches."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor


def pick_device(name: str = "auto") -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise ValueError(f"cannot use the device {name!r}: {str(error).splitlines()[0]}") from None


def pick_precision(device: torch.device) -> torch.dtype:
    """Half precision where the hardware has it. Emulated on a CPU, it is far slower than float32."""
    if device.type != "cpu":
        return torch.float16
    native = getattr(torch.cpu, "_is_avx512_bf16_supported", bool)
    return torch.bfloat16 if native() else torch.float32


def _out_of_memory(error: Exception) -> bool:
    # Only CUDA has an exception class for it.
    words = ("out of memory", "can't allocate memory")
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or any(word in str(error) for word in words)


class Batches:
    """Runs rows of like length together, within a budget of padded tokens that halves when memory runs out."""

    def __init__(self, device: torch.device, budget: int | None = None) -> None:
        # On a CPU small batches stay in the cache.
        self.budget = budget or {"cpu": 2048, "cuda": 131_072}.get(device.type, 16_384)

    @torch.inference_mode()
    def run(self, lengths: Sequence[int], forward: Callable[[list[int]], Tensor]) -> Tensor:
        """Calls `forward` with indexes into `lengths`, and returns its rows in that order, on the CPU."""
        order = sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True)
        outputs, done = [], 0
        while done < len(order):
            width = max(lengths[order[done]], 1)
            batch = order[done : done + max(1, self.budget // width)]
            batch = [index for index in batch if 2 * lengths[index] + 16 >= width]
            try:
                outputs.append(forward(batch))
            except (RuntimeError, MemoryError) as error:
                if len(batch) == 1 or not _out_of_memory(error):
                    raise
                self.budget = len(batch) // 2 * width
                continue
            done += len(batch)
        return torch.cat(outputs).float().cpu()[torch.tensor(order).argsort()]
