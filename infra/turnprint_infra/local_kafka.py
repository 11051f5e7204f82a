"""One Apache Kafka node on loopback, from jars that Maven fetches."""

import base64
import hashlib
import os
import shutil
import subprocess
import tempfile
import uuid
from pathlib import Path

from turnprint_infra.child import LOOPBACK, Child, free_port
from turnprint_infra.cli import CommandError
from turnprint_infra.supervisor import Supervisor, say
from turnprint_schemas.settings.server import TopicSettings

_PROPERTIES = """\
process.roles=broker,controller
node.id=1
controller.quorum.voters=1@{host}:{controller_port}
controller.listener.names=CONTROLLER
listeners=PLAINTEXT://{host}:{port},CONTROLLER://{host}:{controller_port}
advertised.listeners=PLAINTEXT://{host}:{port}
log.dirs=data
auto.create.topics.enable=false
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=1000
# There is no replica, so a record is on disk before it is acknowledged.
log.flush.interval.messages=1
# After a crash, the node waits this long for its former self to be given up.
broker.session.timeout.ms=4000
broker.heartbeat.interval.ms=1000
metadata.max.idle.interval.ms=0
log.cleaner.dedupe.buffer.size=8388608
num.network.threads=2
num.io.threads=4
"""
# The optimising compiler and the default collector cost more than they save on a broker this small.
_JAVA_OPTIONS = ["-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:+ExitOnOutOfMemoryError"]
_ARCHIVE = "classes.jsa"
_LOG_OPTIONS = ["-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-Dorg.slf4j.simpleLogger.showDateTime=false"]


def missing_tool() -> str:
    """What must be installed before the broker can run; empty if nothing."""
    if not _java():
        return "Java 17 or later"
    return "" if _jar_folder().is_dir() or shutil.which("mvn") else "Maven"


def broker_child(folder: Path, port: int, controller_port: int) -> Child:
    """Fetches the jars and formats the folder, if that has not been done."""
    if tool := missing_tool():
        raise CommandError(f"--kafka local needs {tool}. Install it, or leave --kafka out: one machine needs no Kafka.")
    if not _jar_folder().is_dir():
        say("Fetching Apache Kafka with Maven. This happens once.")
        _fetch_jars()
        _archive_classes()
    return _broker(folder, port, controller_port, f"-XX:SharedArchiveFile={_jar_folder() / _ARCHIVE}")


def _broker(folder: Path, port: int, controller_port: int, archive_option: str) -> Child:
    folder.mkdir(parents=True, exist_ok=True)
    properties = _PROPERTIES.format(host=LOOPBACK, port=port, controller_port=controller_port)
    (folder / "server.properties").write_text(properties)
    java = [str(_java()), *_JAVA_OPTIONS, archive_option, *_LOG_OPTIONS, "-cp", os.fspath(_jar_folder() / "*")]
    if not (folder / "data" / "meta.properties").exists():
        cluster = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        format_ = [*java, "kafka.tools.StorageTool", "format", f"--cluster-id={cluster}", "-c", "server.properties"]
        _run(format_, folder, "Kafka could not format its folder (it needs Java 17 or later)")
    return Child("broker", [*java, "kafka.Kafka", "server.properties"], folder=folder)


def _archive_classes() -> None:
    """One trial run leaves Java's loaded classes in a file, which halves every later start. Java does without it."""
    from turnprint_infra.topics import create_topics

    with tempfile.TemporaryDirectory(dir=_jar_folder().parent) as scratch:
        port, archive = free_port(), Path(scratch, _ARCHIVE)
        trial = _broker(Path(scratch), port, free_port(), f"-XX:ArchiveClassesAtExit={archive}")
        archive.unlink(missing_ok=True)  # the formatter's
        supervisor = Supervisor(Path(scratch))
        try:
            run = supervisor.start(trial)
            create_topics(TopicSettings(kafka=f"{LOOPBACK}:{port}"), patience=120)
            run.ask_to_stop()
            if run.wait(120) and archive.exists():
                archive.rename(_jar_folder() / _ARCHIVE)
        finally:
            supervisor.stop([])


def _java() -> str | None:
    home = os.environ.get("JAVA_HOME")
    return (home and shutil.which("java", path=os.path.join(home, "bin"))) or shutil.which("java")


def _pom() -> Path:
    in_wheel = Path(__file__).with_name("pom.xml")
    return in_wheel if in_wheel.exists() else Path(__file__).parent.parent / "kafka" / "pom.xml"


def _jar_folder() -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return cache / "turnprint" / f"kafka-{hashlib.sha256(_pom().read_bytes()).hexdigest()[:12]}"


def _fetch_jars() -> None:
    target = _jar_folder()
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        shutil.copy(_pom(), scratch)
        fetch = ["mvn", "--batch-mode", "--quiet", "dependency:copy-dependencies", "-DoutputDirectory=jars"]
        _run(fetch, Path(scratch), "Maven could not fetch Kafka")
        if not target.exists():
            Path(scratch, "jars").rename(target)  # whole or not at all


def _run(command: list[str], folder: Path, failure: str) -> None:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise CommandError(f"{failure}:\n{(done.stdout + done.stderr).strip()[-2000:]}")
