"""Where the dashboard listens, and who may use it."""

from urllib.parse import urlsplit

from turnprint_schemas.settings.base import SettingsError, is_loopback
from turnprint_schemas.settings.server import Port
from turnprint_schemas.settings.store import StoreSettings


class DashboardSettings(StoreSettings, kw_only=True):
    dashboard_host: str = "127.0.0.1"
    dashboard_port: Port = 7434
    dashboard_url: str = ""  # as users reach it
    dashboard_hostnames: str = ""  # further names that it answers to, with commas
    dashboard_password: str = ""
    dashboard_oidc: str = ""  # a TOML file with Streamlit's [auth] section
    dashboard_users: str = ""  # who may log in by OIDC: e-mail addresses or patterns such as *@example.com, with commas

    @property
    def hostnames(self) -> frozenset[str]:
        own = f"[{self.dashboard_host}]" if ":" in self.dashboard_host else self.dashboard_host
        names = ["localhost", "127.0.0.1", "[::1]", own, self.dashboard_url, *_listed(self.dashboard_hostnames)]
        try:
            found = {urlsplit(name if "//" in name else f"//{name}").hostname or "" for name in names}
        except ValueError as error:
            raise SettingsError(f"bad host name for the dashboard: {error}") from None
        return frozenset(found - {"", "0.0.0.0", "::"})

    @property
    def users(self) -> list[str]:
        return _listed(self.dashboard_users)

    def check_login(self) -> None:
        if self.dashboard_oidc and not self.users:
            raise SettingsError("set TURNPRINT_DASHBOARD_USERS to who may log in by OIDC, such as *@example.com")
        if not (is_loopback(self.dashboard_host) or self.dashboard_password or self.dashboard_oidc):
            raise SettingsError(
                f"on {self.dashboard_host or 'every address'} other machines could read every recorded prompt: "
                "set TURNPRINT_DASHBOARD_PASSWORD or TURNPRINT_DASHBOARD_OIDC"
            )


def _listed(text: str) -> list[str]:
    return text.lower().replace(",", " ").split()
