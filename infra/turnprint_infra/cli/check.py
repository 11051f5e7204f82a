"""`turnprint check`: the detectors on each file by itself, with no service."""

import argparse
import gc
import json
import sys
from collections import Counter
from dataclasses import dataclass

from turnprint.hash_key import load_privacy
from turnprint_infra.recording_files import RecordingFiles, add_files_argument, describe_rows
from turnprint_infra.terminal import prepare_output
from turnprint_processors.offline import OfflineJudge
from turnprint_processors.report import Report, safe
from turnprint_schemas.events import Message, Overflow
from turnprint_schemas.findings import SEVERITIES, Incident
from turnprint_schemas.kinds import HISTORY_KINDS
from turnprint_schemas.settings.sdk import SdkSettings


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Exits with 0 if clean or info only, 1 on incidents, and 2 on bad input."
    add_files_argument(parser)
    parser.add_argument("--json", action="store_true", help="print one incident a line, as JSON")
    parser.add_argument("--all", action="store_true", help="print every incident of a cause, and whole changes")
    parser.add_argument("--no-model", action="store_true", help="judge goal_drift by words alone, and load no model")


def run(args: argparse.Namespace) -> int:
    colour = prepare_output()
    files = RecordingFiles(load_privacy(SdkSettings.load(capture="text")))
    drift = _GoalDrift(with_model=not args.no_model)
    totals: Counter[str] = Counter()
    gc.set_threshold(100_000)  # nearly all that is read is kept until its file is judged
    for path in args.files:
        judge, lines = _read(files, path)
        incidents = sorted(
            judge.incidents() + drift.incidents(judge), key=lambda incident: lines.get(incident.event_id, 1)
        )
        totals.update(incident.severity for incident in incidents)
        rewrites = sum(incident.kind in HISTORY_KINDS for incident in incidents)
        totals.update(calls=judge.calls, stages=judge.stages, rewrites=rewrites)
        if args.json:
            for incident in incidents:
                print(_as_json(incident, path, lines.get(incident.event_id, 1)))
        else:
            _print(Report(judge.texts, colour, complete=args.all), incidents, path, lines)
    if not args.json:
        print(_verdict(totals, files))
    return 2 if files.problems else int(totals["warning"] + totals["critical"] > 0)


@dataclass
class _GoalDrift:
    """Loads the embedding model only once an artifact is suspect."""

    with_model: bool

    def incidents(self, judge: OfflineJudge) -> list[Incident]:
        try:
            return judge.goal_drifts(_embed if self.with_model else None)
        except ImportError:
            why = 'the "guard" extra is not installed'
        except OSError as error:
            why = f"its model could not be loaded ({safe(str(error)[:200])})"
        print(f"turnprint check: goal_drift goes by words alone and finds less, because {why}", file=sys.stderr)
        self.with_model = False
        return judge.goal_drifts(None)


def _embed(texts: list[str]) -> object:
    from turnprint_processors.guard.embedder import embed

    return embed(texts)


def _read(files: RecordingFiles, path: str) -> tuple[OfflineJudge, dict[str, int]]:
    """The file's events, and the line of each event's id."""
    judge = OfflineJudge()
    lines: dict[str, int] = {}
    for line, events in files.rows(path):
        judge.add(events)
        for event in events:
            if not isinstance(event, Message | Overflow):
                lines.setdefault(event.id, line)
    return judge, lines


def _print(report: Report, incidents: list[Incident], path: str, lines: dict[str, int]) -> None:
    for paragraph in report.incidents(incidents, lambda incident: f"{path}:{lines.get(incident.event_id, 1)}"):
        print(paragraph)


def _as_json(incident: Incident, path: str, line: int) -> str:
    return json.dumps(
        {
            "file": path,
            "line": line,
            "task_id": incident.task_id or None,
            "kind": incident.kind,
            "severity": incident.severity,
            "summary": incident.summary,
            "stage": incident.stage or None,
            "resource": incident.resource or None,
        }
    )


def _verdict(totals: Counter[str], files: RecordingFiles) -> str:
    read = describe_rows(totals["calls"], totals["stages"])
    if not read:
        return f"Found no model call and no stage run to check.{files.shortfall}"
    found = ", ".join(f"{totals[severity]:,} {severity}" for severity in reversed(SEVERITIES) if totals[severity])
    intact = " No history was rewritten." if totals["calls"] and not totals["rewrites"] else ""
    return f"Checked {read}: {found or 'no incidents'}.{files.shortfall or intact}"
