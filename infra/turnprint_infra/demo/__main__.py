"""python -m turnprint_infra.demo [TASKS]"""

import signal
import sys
import time

import openai

import turnprint
from turnprint_infra.demo.desk import Desk
from turnprint_infra.demo.model import ScriptedModel


def main(tasks: int | None) -> int:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    turnprint.init(service="buying-desk", pipeline="briefs")
    direct = openai.DefaultHttpxClient(trust_env=False)  # never through the environment's proxy
    client = openai.OpenAI(base_url=ScriptedModel().url, api_key="unused", max_retries=0, http_client=direct)
    # A second run must not continue the tasks of the first.
    Desk(client).take_orders(tasks, prefix=time.strftime("brief-%m%d-%H%M%S"))
    return 0 if turnprint.flush(timeout=60) else 1


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else None))
