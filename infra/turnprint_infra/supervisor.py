"""Runs children, keeps their logs, starts again those that die, and leaves none behind."""

import logging
import os
import signal
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from logging.handlers import RotatingFileHandler
from pathlib import Path

from turnprint_infra.child import Child

STOP_SECONDS = 15.0
_LOG_BYTES = 5 * 2**20
_FIRST_PAUSE, _LONGEST_PAUSE, _STEADY_SECONDS = 0.2, 30.0, 10.0


def say(message: str) -> None:
    with suppress(OSError):  # a closed terminal must not stop the shutdown
        print(message, file=sys.stderr, flush=True)


class Supervisor:
    def __init__(self, log_folder: Path) -> None:
        log_folder.mkdir(parents=True, exist_ok=True)
        logging.raiseExceptions = False  # on a full disk, every line would print a traceback
        self._log_folder = log_folder
        self._runs: dict[str, Run] = {}
        # The children join this shell's process group, which Ctrl-C does not reach. When this process ends, even by
        # kill -9, the shell's input closes, and it kills the group.
        self._lifeline = subprocess.Popen(
            ["/bin/sh", "-c", "trap '' HUP INT TERM; read line; kill -KILL 0"], stdin=subprocess.PIPE, process_group=0
        )

    def start(self, child: Child) -> "Run":
        self._runs[child.name] = Run(child, self._log_folder / f"{child.name}.log", self._lifeline.pid)
        return self._runs[child.name]

    def stop(self, order: Iterable[Iterable[str]]) -> None:
        """Stops one set of children after another, and then kills whatever is left."""
        try:
            for names in order:
                runs = [self._runs[name] for name in names if name in self._runs]
                for run in runs:
                    run.ask_to_stop()
                deadline = time.monotonic() + STOP_SECONDS
                for run in runs:
                    run.wait(deadline - time.monotonic())
        finally:
            for run in self._runs.values():
                run.ask_to_stop()
            assert self._lifeline.stdin
            self._lifeline.stdin.close()
            self._lifeline.wait()
            for run in self._runs.values():
                run.wait(STOP_SECONDS)


class Run:
    """One child, through all its lives."""

    def __init__(self, child: Child, log_file: Path, group: int) -> None:
        self.child = child
        self.refusal = ""  # why it last exited by itself
        self.announces = False  # whether its deaths are printed
        self._log_file = log_file
        self._group = group
        self._process: subprocess.Popen[str] | None = None
        self._stopping = threading.Event()
        self._spawning = threading.Lock()
        self._thread = threading.Thread(target=self._keep_alive, name=child.name, daemon=True)
        self._thread.start()

    def ask_to_stop(self) -> None:
        with self._spawning:
            self._stopping.set()
            if self._process:
                self._process.terminate()

    def wait(self, seconds: float) -> bool:
        """Whether it has ended for good."""
        self._thread.join(seconds)
        return not self._thread.is_alive()

    def _keep_alive(self) -> None:
        pause, said = _FIRST_PAUSE, ""
        while True:
            started = time.monotonic()
            code, last_words = self._live()
            if self._stopping.is_set() or (code == 0 and self.child.may_finish):
                return
            if code == -signal.SIGKILL or time.monotonic() - started > _STEADY_SECONDS:
                pause, said = _FIRST_PAUSE, ""
            ending = f"was killed by signal {-code}" if code < 0 else f"exited with {code}: {last_words}"
            account = f"The {self.child.name} {ending} (see {self._log_file})"
            if code != -signal.SIGKILL:
                self.refusal = account
            if self.announces and account != said:
                say(f"{account}. Starting it again.")
                said = account
            if self._stopping.wait(pause):
                return
            pause = min(2 * pause, _LONGEST_PAUSE)

    def _live(self) -> tuple[int, str]:
        with self._spawning:
            if self._stopping.is_set():
                return 0, ""
            try:
                self._process = process = subprocess.Popen(
                    self.child.command,
                    env={**os.environ, "PYTHONUNBUFFERED": "1", **self.child.environment},
                    cwd=self.child.folder,
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    errors="replace",
                    process_group=self._group,
                )
            except OSError as error:
                return 126, str(error)
        last_line: deque[str] = deque([""], maxlen=1)
        # In a thread, because a grandchild can hold the pipe open after the child has died.
        copier = threading.Thread(target=self._copy_output, args=(process, last_line), daemon=True)
        copier.start()
        code = process.wait()
        copier.join(1)
        return code, "".join(filter(str.isprintable, last_line[0]))[:500]

    def _copy_output(self, process: "subprocess.Popen[str]", last_line: deque[str]) -> None:
        assert process.stdout
        log = RotatingFileHandler(self._log_file, maxBytes=_LOG_BYTES, backupCount=1, encoding="utf-8", delay=True)
        log.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
        with process.stdout:
            for line in process.stdout:
                if line := line.rstrip():
                    last_line.append(line)
                    log.handle(logging.makeLogRecord({"msg": line}))
        with suppress(OSError):
            log.close()
