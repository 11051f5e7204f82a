"""Hooks on the libraries that the host uses. Each is set when the host imports its library, and never imports it.

A hook stays for the life of the process, and passes straight through while nothing is being recorded.
"""

import functools

from turnprint.hooks import aiohttp, concurrency, crewai, httpx, langgraph, urllib3
from turnprint.hooks.patching import when_imported

# A module, and what to do with it. `turnprint doctor` reports on these.
CLIENTS = {
    "httpx": httpx.hook,
    "httpx2": httpx.hook,
    "aiohttp": aiohttp.hook,
    "urllib3": urllib3.hook,
}
FRAMEWORKS = {
    "crewai": crewai.hook,
    "langgraph.pregel": langgraph.hook,
}


@functools.cache
def install() -> None:
    when_imported({**CLIENTS, **FRAMEWORKS, **concurrency.HOOKS})
