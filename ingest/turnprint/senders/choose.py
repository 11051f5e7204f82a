"""Where the settings say that events go."""

from turnprint.senders import Sender, SendError
from turnprint_schemas.settings.sdk import SdkSettings


class NothingRunning(SendError):
    pass


def open_sender(settings: SdkSettings, timeout: float = 10.0) -> Sender:
    """The given collector, else the given Kafka, else the `turnprint up` in the data folder. Does not connect yet."""
    if settings.kafka and not settings.url:
        from turnprint.senders.kafka import KafkaSender, own_log

        own_log.quiet = not settings.debug
        return KafkaSender(settings, timeout)

    from turnprint.senders.http import HttpSender

    running = settings.running()
    if running and settings.url.rstrip("/").replace("localhost", "127.0.0.1") in ("", running.collector_url):
        return HttpSender(running.collector_url, settings.token or running.token, timeout)
    if settings.url:
        return HttpSender(settings.url, settings.token, timeout)
    raise NothingRunning("nothing is running: start `turnprint up`, or set TURNPRINT_URL or TURNPRINT_KAFKA")
