"""Login through Streamlit's OpenID Connect."""

from fnmatch import fnmatchcase

import streamlit as st


def is_allowed(claims: dict[str, object], patterns: list[str]) -> bool:
    """A public provider vouches for anyone with an account, so being logged in is not enough."""
    if claims.get("email_verified") in (False, "false"):
        return False
    return any(fnmatchcase(str(claims.get("email", "")).lower(), pattern) for pattern in patterns)


def require_login(patterns: list[str]) -> None:
    if not st.user.get("is_logged_in"):
        st.title("Turnprint")
        st.button("Log in", on_click=st.login, type="primary")
        st.stop()
    if not is_allowed(dict(st.user.to_dict()), patterns):
        st.error("Your account is not among this dashboard's users (`TURNPRINT_DASHBOARD_USERS`).")
        st.button("Log out", on_click=st.logout)
        st.stop()
