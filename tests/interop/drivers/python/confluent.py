"""Drives confluent-kafka, and through it the current librdkafka."""

import time
from functools import cached_property

from confluent_kafka import Consumer, ConsumerGroupTopicPartitions, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource, NewPartitions, NewTopic

from driver import Driver, contents, to_json

REVOCATION_SECONDS = 0.7


class Confluent(Driver):
    def __init__(self):
        super().__init__()
        self.callbacks = []

    def produce(self, request):
        producer = Producer({
            "bootstrap.servers": self.bootstrap_servers,
            "acks": request.acks,
            "enable.idempotence": request.acks == -1,
            "compression.type": request.codec,
        })
        return send_all(producer, request)

    def init_transactions(self, request):
        self.transactor = Producer({
            "bootstrap.servers": self.bootstrap_servers,
            "transactional.id": request.transactionalId,
            "transaction.timeout.ms": request.timeoutMs,
        })
        self.transactor.init_transactions(30)

    def begin_transaction(self, _request):
        self.transactor.begin_transaction()

    def send(self, request):
        send_all(self.transactor, request)

    def send_offsets(self, _request):
        positions = self.member.position(self.member.assignment())
        self.transactor.send_offsets_to_transaction(positions, self.member.consumer_group_metadata())

    def commit_transaction(self, _request):
        self.transactor.commit_transaction()

    def abort_transaction(self, _request):
        self.transactor.abort_transaction()

    def read(self, request):
        consumer = self.consumer()
        consumer.assign([TopicPartition(request.topic, 0, request.offset)])
        return self.take(consumer, request.count)

    def find_offset(self, request):
        consumer = self.consumer()
        [found] = consumer.offsets_for_times([TopicPartition(request.topic, 0, request.timestamp)])
        consumer.close()
        return found.offset

    def join(self, request):
        config = {**member_config(request), "heartbeat.interval.ms": 100}
        if request.cooperative:
            config["partition.assignment.strategy"] = "cooperative-sticky"
        self.member = self.consumer(config)
        self.member.subscribe(
            [request.topic],
            on_assign=lambda _consumer, partitions: self.on_partitions_assigned(partitions),
            on_revoke=lambda _consumer, partitions: self.on_partitions_revoked(partitions),
        )

    def subscribe(self, request):
        def note(kind, seconds=0):
            def callback(_consumer, partitions):
                time.sleep(seconds)
                names = [f"{each.topic}-{each.partition}" for each in partitions]
                self.callbacks.append({"kind": kind, "timeMs": time.monotonic_ns() // 1_000_000, "partitions": names})

            return callback

        config = {**member_config(request), "group.protocol": "consumer"}
        if request.assignor:
            config["group.remote.assignor"] = request.assignor
        self.member = self.consumer(config)
        self.member.subscribe(
            [f"^{request.pattern}" if request.pattern else request.topic],
            on_assign=note("assigned"),
            on_revoke=note("revoked", REVOCATION_SECONDS),
            on_lost=note("lost"),
        )

    def list_callbacks(self, _request):
        return self.callbacks

    def commit(self, _request):
        self.member.commit(asynchronous=False)

    def list_brokers(self, _request):
        return [f"{node.host}:{node.port}" for node in self.admin.describe_cluster().result().nodes]

    def create_topic(self, request):
        only(self.admin.create_topics([NewTopic(request.topic, request.count)]))

    def list_topics(self, _request):
        return list(self.admin.list_topics().topics)

    def list_leaders(self, request):
        return [partition.leader for partition in self.admin.list_topics().topics[request.topic].partitions.values()]

    def grow_topic(self, request):
        only(self.admin.create_partitions([NewPartitions(request.topic, request.count)]))

    def get_config(self, request):
        return only(self.admin.describe_configs([ConfigResource("topic", request.topic)]))[request.name].value

    def set_config(self, request):
        change = ConfigEntry(request.name, request.value, incremental_operation=AlterConfigOpType.SET)
        topic = ConfigResource("topic", request.topic, incremental_configs=[change])
        only(self.admin.incremental_alter_configs([topic]))

    def delete_topic(self, request):
        only(self.admin.delete_topics([request.topic]))

    def list_groups(self, _request):
        return [group.group_id for group in self.admin.list_consumer_groups().result().valid]

    def describe_group(self, request):
        group = only(self.admin.describe_consumer_groups([request.group]))
        return {"state": group.state.name.title(), "assignor": group.partition_assignor, "members": len(group.members)}

    def fetch_committed(self, request):
        offsets = only(self.admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(request.group)]))
        return offsets.topic_partitions[0].offset

    def delete_group(self, request):
        only(self.admin.delete_consumer_groups([request.group]))

    @cached_property
    def admin(self):
        return AdminClient({"bootstrap.servers": self.bootstrap_servers})

    def consumer(self, config=None):
        return Consumer({
            "bootstrap.servers": self.bootstrap_servers,
            "group.id": "required-but-never-joined",
            "enable.auto.commit": False,
            "auto.offset.reset": "earliest",
            "fetch.wait.max.ms": 100,
            "check.crcs": True,
            **(config or {}),
        })

    def next_records(self, consumer):
        return [
            to_json(each.partition(), each.offset(), each.timestamp()[1], each.key(), each.value(), each.headers())
            for each in map(checked, consumer.consume(1000, timeout=0.05))
        ]


def member_config(request):
    config = {"group.id": request.group, "group.instance.id": request.instanceId, "isolation.level": request.isolation}
    return {name: value for name, value in config.items() if value}


def send_all(producer, request):
    deliveries = []
    for record in request.records:
        producer.produce(
            request.topic,
            timestamp=record.timestamp,
            on_delivery=lambda _error, message: deliveries.append(message),
            **contents(record),
        )
    producer.flush()
    return [checked(message).offset() for message in deliveries]


def checked(message):
    if message.error():
        raise KafkaException(message.error())
    return message


def only(futures):
    [future] = futures.values()
    return future.result()


Confluent().serve()
