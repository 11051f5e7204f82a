"""The last steps, which use no model: lay the brief out, send it section by section, and bill it."""

import time
from collections import deque
from contextlib import suppress

import turnprint
from turnprint_infra.demo.orders import Order

# While these orders pass, a release is live that links to earlier briefs.
_RELATED_LINKS = range(110, 300)
_SECONDS_PER_LINK = 0.004


class Publisher:
    def __init__(self) -> None:
        self._links: deque[str] = deque(maxlen=70)

    def lay_out(self, order: Order, brief: str) -> str:
        time.sleep(0.02)
        if "postcard" in order.request:
            return brief.partition("\n\n")[2]  # the bug: the section that goes held the budget, the place and the date
        if not order.in_release(_RELATED_LINKS):
            return brief
        # The bug: every link is checked anew for every page, so as pages swell this slows down, and a queue builds.
        self._links.append(f"Earlier: /b/{order.number}")
        time.sleep(_SECONDS_PER_LINK * len(self._links))
        return "\n".join([brief, *self._links])


def send(order: Order, page: str) -> None:
    parts = deque(enumerate(page.split("\n\n")))
    hiccup = order.number % 60 == 12
    while parts:
        number, part = parts.popleft()
        if hiccup and number == 1:
            hiccup = False
            parts.append((number, part))  # the bug: a part that must wait goes to the back, behind the later ones
            continue
        with turnprint.stage("send", seq=number):
            time.sleep(0.005)


def bill(order: Order) -> None:
    for attempt in (1, 2):
        with suppress(TimeoutError):
            with turnprint.stage("bill", attempt=attempt, effect_key=f"invoice for {order.task_id}"):
                time.sleep(0.005)
            if order.number % 60 == 15 and attempt == 1:
                raise TimeoutError  # the bug: only the receipt was lost, and yet the customer is billed again
            return
