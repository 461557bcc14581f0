"""librdkafka's idempotent producer, for the chaos tests. `tests/chaos/numbered_producer.ts` says what it must do."""

import json
import os
import re
import select
import sys
import time

from confluent_kafka import Producer

MAX_BACKLOG = 100

servers, topic, partitions = sys.argv[1], sys.argv[2], int(sys.argv[3])
sent, acknowledged = [0] * partitions, [0] * partitions
# By partition: how many records librdkafka is about to confirm without an offset.
implied = [0] * partitions


class Log:
    """A batch that failed after it was appended is confirmed by the success of the next, and only the log says so."""

    def log(self, level, template, *values):
        line = template % values
        if match := re.search(r"\[(\d+)\] (\d+) message\(s\) implicitly acked", line):
            implied[int(match[1])] += int(match[2])
        print(line, file=sys.stderr)


producer = Producer({
    "logger": Log(),
    "debug": "eos",
    "bootstrap.servers": servers,
    "enable.idempotence": True,
    "message.timeout.ms": 0,
    # Small batches, so that several are in flight, also when a backlog is sent.
    "linger.ms": 0,
    "batch.num.messages": 10,
    # By default it forgets the brokers when all are down, and by then the bootstrap addresses are nobody's.
    "metadata.recovery.strategy": "none",
    # By default it takes a minute or more to look for a box that has changed its address.
    "topic.metadata.refresh.interval.ms": 2000,
    "socket.timeout.ms": 4000,
    "socket.connection.setup.timeout.ms": 2000,
})


def on_delivery(error, message):
    if not error and message.offset() is None and implied[message.partition()] > 0:
        implied[message.partition()] -= 1
    elif error or message.offset() != int(message.value()):
        print(f"Broken promise: record {message.value()} got {error or message.offset()}", file=sys.stderr)
        os._exit(1)  # The client garbles an exception from a callback.
    acknowledged[message.partition()] += 1


def report():
    print(json.dumps({"sent": sent, "acknowledged": acknowledged}), flush=True)


while not select.select([sys.stdin], [], [], 0)[0]:
    for _ in range(10):
        for partition in range(partitions):
            if sent[partition] - acknowledged[partition] >= MAX_BACKLOG:
                continue
            producer.produce(topic, str(sent[partition]), partition=partition, on_delivery=on_delivery)
            sent[partition] += 1
        producer.poll(0)
        time.sleep(0.01)
    report()
producer.flush()
report()
