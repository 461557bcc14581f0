"""What the Python drivers share. Each public method of a subclass is one call, named in snake case."""

import base64
import json
import re
import sys
import traceback
from types import SimpleNamespace


class Driver:
    def __init__(self):
        self.bootstrap_servers = sys.argv[1]
        self.assigned = set()
        self.revoked = []

    def serve(self):
        for line in sys.stdin.buffer:
            request = json.loads(line, object_hook=lambda fields: SimpleNamespace(**fields))
            method = getattr(self, re.sub("([A-Z])", r"_\1", request.call).lower())
            try:
                reply = {"result": method(request)}
            except Exception:
                reply = {"error": traceback.format_exc()}
            print(json.dumps(reply), flush=True)

    def on_partitions_assigned(self, partitions):
        self.assigned |= {each.partition for each in partitions}

    def on_partitions_revoked(self, partitions):
        self.assigned -= {each.partition for each in partitions}
        self.revoked += [each.partition for each in partitions]

    def poll(self, _request):
        return {"records": self.next_records(self.member), "assigned": list(self.assigned), "revoked": self.revoked}

    def leave(self, _request):
        self.member.close()

    def take(self, consumer, count):
        records = []
        while len(records) < count:
            records += self.next_records(consumer)
        consumer.close()
        return records


def decode(text):
    return None if text is None else base64.b64decode(text)


def encode(data):
    return None if data is None else base64.b64encode(data).decode()


def contents(record):
    """The keyword arguments that both libraries take when producing."""
    return {
        "partition": record.partition,
        "key": decode(record.key),
        "value": decode(record.value),
        "headers": [(header.key, decode(header.value)) for header in record.headers],
    }


def to_json(partition, offset, timestamp, key, value, headers):
    return {
        "partition": partition,
        "offset": offset,
        "timestamp": timestamp,
        "key": encode(key),
        "value": encode(value),
        "headers": [{"key": name, "value": encode(data)} for name, data in headers or []],
    }
