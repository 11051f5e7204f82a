"""A pipeline of threads and queues that goes wrong in every way that Turnprint watches for. It takes about a minute.

    turnprint up                  # in one terminal; add --kafka local to go through Kafka
    python examples/pipeline.py   # in another
    turnprint incidents

Sleeps stand in for the agents' work. The first tasks are healthy, so that the detectors learn what is usual.
"""

import queue
import random
import threading
import time

import turnprint

TASKS = 420
HEALTHY = 160
CITIES = ["Lisbon", "Tallinn", "Kyoto", "Valparaiso", "Marrakesh", "Hobart"]
ANOTHER_TASKS_TEXT = (
    "Quarterly revenue at Northwind Traders rose on strong demand for dairy exports, says the filing in Delaware. "
)

inboxes = {name: queue.Queue(maxsize=500) for name in ("research", "draft", "review", "publish")}
search_api = threading.Lock()
stuck = threading.Event()


def research(number, city):
    with turnprint.stage("research", queue=inboxes["research"]) as stage:
        with turnprint.resource("search-api"):
            search_api.acquire()
        time.sleep(0.002 if number < HEALTHY else 0.1)  # fault: the shared API slows down
        search_api.release()
        notes = f"Museums, markets and walking tours in {city} suit a weekend. " * random.randint(16, 24)
        stage.artifact("No results." if number == 100 else notes)  # fault: an error passed on as output
        stage.checkpoint(f"notes/{number}")
    inboxes["draft"].put((number, city))


def draft(number, city):
    with turnprint.stage("draft", queue=inboxes["draft"]) as stage:
        time.sleep(0.01 if number < HEALTHY else 0.3)  # fault: a slower model, behind which the queue grows
        length = random.randint(16, 24) * max(1, 1 + (number - HEALTHY) / 50)  # fault: state builds up
        text = f"Spend a weekend in {city} among its museums, markets and walking tours. " * round(length)
        stage.artifact(ANOTHER_TASKS_TEXT * 12 if number == 120 else text)  # fault: two tasks are mixed up
        stage.validated(number < HEALTHY or number % 2, "has no sources")  # fault: the new model forgets them
    inboxes["review"].put((number, city))


def review(number, city):
    for _ in range(6 if number == 60 else 1):  # fault: the reviewer is never satisfied
        with turnprint.stage("review", queue=inboxes["review"], timeout=2, max_rounds=3):
            if number == 40:  # fault: a call without a timeout
                stuck.wait()
    inboxes["publish"].put((number, city))


def publish(number, city):
    for part in {70: [0, 2, 1], 80: [0, 1, 1, 2]}.get(number, [0, 1, 2]):  # faults: a race, and a blind retry
        with turnprint.stage("publish", queue=inboxes["publish"], seq=part) as stage:
            stage.effect(f"guide-{number}/{part}")


def work(agent):
    inbox = inboxes[agent.__name__]
    while True:
        number, city = inbox.get()
        goal = f"Write a weekend guide to museums and markets in {city}."
        with turnprint.task(f"guide-{number}", goal=goal, pipeline="guides"):
            agent(number, city)
        inbox.task_done()


def main():
    turnprint.init()
    for agent, workers in [(research, 4), (draft, 2), (review, 2), (publish, 1)]:
        turnprint.watch_queue(agent.__name__, inboxes[agent.__name__], pipeline="guides")
        for _ in range(workers):
            threading.Thread(target=work, args=[agent], daemon=True).start()
    for number in range(TASKS):
        inboxes["research"].put((number, random.choice(CITIES)))
        time.sleep(0.02 if number < HEALTHY else 0.07)
    inboxes["research"].join()
    inboxes["draft"].join()
    if not turnprint.flush(timeout=10):
        raise SystemExit("The events were not delivered. Is `turnprint up` running?")
    print("Done. See `turnprint incidents`, or the dashboard.")


if __name__ == "__main__":
    main()
