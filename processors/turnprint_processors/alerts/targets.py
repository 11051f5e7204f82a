"""The services that alerts go to, through Apprise."""

import hashlib

import apprise

from turnprint_processors.alerts.wording import Alert
from turnprint_schemas.settings.base import SettingsError

_TYPES = {
    "info": apprise.NotifyType.INFO,
    "warning": apprise.NotifyType.WARNING,
    "critical": apprise.NotifyType.FAILURE,
}


class Target:
    def __init__(self, url: str, number: int) -> None:
        """The URL holds a secret, so messages name a target by its number."""
        self._service = apprise.Apprise(asset=apprise.AppriseAsset(app_id="Turnprint", async_mode=False))
        if not self._service.add(url):
            raise SettingsError(
                f"bad setting alert_urls (TURNPRINT_ALERT_URLS): URL {number} is not one that Apprise knows. "
                "A plain webhook is json://HOST/PATH, or jsons:// with TLS."
            )
        if len(self._service) > 1:
            raise SettingsError("bad setting alert_urls (TURNPRINT_ALERT_URLS): put a space between two URLs")
        self.name = f"target {number} ({url.partition(':')[0]})"
        # It is stored, so a slow hash: the secret may be a password that could be guessed.
        self.key = hashlib.pbkdf2_hmac("sha256", url.encode(), b"turnprint alerts", 50_000).hex()[:16]

    def send(self, alert: Alert) -> bool:
        """Blocks, and says whether the service took it."""
        kind, plain = _TYPES[alert.severity], apprise.NotifyFormat.TEXT
        return bool(self._service.notify(alert.body, alert.title, notify_type=kind, body_format=plain))


def targets(urls: str) -> list[Target]:
    unique = dict.fromkeys(url.rstrip(",") for url in urls.split())
    return [Target(url, number) for number, url in enumerate(filter(None, unique), 1)]
