"""An ordinary Faust app that prints each change to a record.

eval "$(flowstone env)"; python with_faust.py worker --without-web
"""

import os
import sys

import faust

OUT = sys.stdout  # A worker turns `print` into log lines.
USER, PASSWORD = (os.getenv(f"KAFKA_SASL_PLAIN_{name}") for name in ("USERNAME", "PASSWORD"))

app = faust.App(
    "price-watch",
    broker=f"kafka://{os.environ['FLOWSTONE_BROKER']}",
    broker_credentials=faust.SASLCredentials(username=USER, password=PASSWORD) if USER else None,
    topic_disable_leader=True,
)
changes = app.topic("flowstone.changes", key_serializer="raw", value_serializer="json")


@app.agent(changes)
async def watch(events):
    seen = set()  # An event may come twice, with the same id.
    async for event in events:
        if event["kind"] == "record" and event["id"] not in seen:
            seen.add(event["id"])
            print(event["change"], event["rule"], event["old"], event["new"], file=OUT, flush=True)


if __name__ == "__main__":
    app.main()
