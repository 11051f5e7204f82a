"""Where alerts go, and for what."""

from typing import Annotated

import msgspec

from turnprint_schemas.findings import Severity
from turnprint_schemas.settings.store import StoreSettings


class AlertSettings(StoreSettings, kw_only=True):
    alert_urls: str = ""  # Apprise URLs, with spaces between them
    alert_severity: Severity = "warning"  # the least that alerts
    alert_kinds: str = ""  # kinds or families, with commas between them; by default all
    alert_interval: Annotated[float, msgspec.Meta(gt=0, le=3600)] = 5.0  # seconds between looks at the store
    dashboard_url: str = ""  # for the links; by default that of the running `turnprint up`
