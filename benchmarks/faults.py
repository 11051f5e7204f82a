"""The fault suite, for longer than the tests run it. Exits with 1 if any row is lost, doubled or different.

python benchmarks/faults.py                                 # a minute, embedded
python benchmarks/faults.py --kafka --guard --seconds 300 --outage 60
"""

import argparse
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from support.fault_load import Load
from support.faults import disturbed, small_volume, undisturbed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kafka", action="store_true", help="through a real broker and Faust workers")
    parser.add_argument("--guard", action="store_true", help="with the guard; keep --rate at what it can score")
    parser.add_argument("--seconds", type=int, default=30, help="of load; about four for each fault")
    parser.add_argument("--rate", type=int, default=200, help="calls a second")
    parser.add_argument("--outage", type=float, default=5, help="seconds that the store is away, frozen or full")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--folder", type=Path, help="an empty one, in which the stores and logs are then kept")
    args = parser.parse_args()

    load = Load(args.seed, args.seconds, args.rate)
    patience = 120 + 2 * args.seconds
    with tempfile.TemporaryDirectory() as scratch:
        folder = args.folder or Path(scratch)
        wanted = undisturbed(load, folder / "undisturbed", args.guard, patience)
        started = time.monotonic()
        with small_volume(folder / "volume", megabytes=2000) as mounted:
            options = {name: getattr(args, name) for name in ("seed", "kafka", "guard", "outage")}
            say = partial(print, file=sys.stderr)
            home = folder / "volume" / "home"
            struck, difference = disturbed(load, wanted, home, **options, can_fill=mounted, patience=patience, say=say)

    counts = " | ".join(f"{wanted[view].total():,}" for view in ("calls", "stages", "incidents", "guard_scores"))
    print("| Mode | Seconds | Faults | Calls | Stage runs | Incidents | Guard scores | Rows that differ |")
    print("|---" * 8 + "|")
    mode, seconds = "Kafka" if args.kafka else "Embedded", time.monotonic() - started
    print(f"| {mode} | {seconds:.0f} | {struck.total()} | {counts} | {'some' if difference else 'none'} |\n")
    print(", ".join(f"{name} ({count})" for name, count in struck.most_common()))
    if not mounted:
        print("No full disk was tried: mounting a tmpfs was not allowed.")
    print(difference)
    return int(bool(difference))


if __name__ == "__main__":
    sys.exit(main())
