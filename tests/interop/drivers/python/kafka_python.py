"""Drives the current kafka-python. The release 2.0.2 driver overrides what has changed since."""

from functools import cached_property

from kafka import ConsumerRebalanceListener, KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition
from kafka.admin import ConfigResource, NewPartitions, NewTopic

from driver import Driver, contents, to_json


class KafkaPython(Driver, ConsumerRebalanceListener):
    def produce(self, request):
        producer = KafkaProducer(
            bootstrap_servers=self.bootstrap_servers,
            acks=request.acks,
            compression_type=None if request.codec == "none" else request.codec,
        )
        sends = [producer.send(request.topic, timestamp_ms=each.timestamp, **contents(each)) for each in request.records]
        offsets = [send.get().offset for send in sends]
        producer.close()
        return offsets

    def read(self, request):
        partition = TopicPartition(request.topic, 0)
        consumer = self.consumer()
        consumer.assign([partition])
        consumer.seek(partition, request.offset)
        return self.take(consumer, request.count)

    def find_offset(self, request):
        partition = TopicPartition(request.topic, 0)
        consumer = self.consumer()
        try:
            if request.timestamp == -1:
                return consumer.end_offsets([partition])[partition]
            if request.timestamp == -2:
                return consumer.beginning_offsets([partition])[partition]
            found = consumer.offsets_for_times({partition: request.timestamp})[partition]
            return found.offset if found else -1
        finally:
            consumer.close()

    def join(self, request):
        config = {"group_id": request.group}
        if request.instanceId:
            config["group_instance_id"] = request.instanceId
        if request.cooperative:
            from kafka.coordinator.assignors.cooperative_sticky import CooperativeStickyAssignor

            config["partition_assignment_strategy"] = [CooperativeStickyAssignor]
        self.member = self.consumer(**config)
        # Release 3.0 loses an assignment that arrives between two polls, also from Kafka, so let each join finish.
        coordinator = self.member._coordinator
        ensure_active_group = coordinator.ensure_active_group
        coordinator.ensure_active_group = lambda timeout_ms=None: ensure_active_group()
        self.member.subscribe([request.topic], listener=self)

    def commit(self, _request):
        self.member.commit()

    def list_brokers(self, _request):
        return [f"{broker['host']}:{broker['port']}" for broker in self.admin.describe_cluster()["brokers"]]

    def create_topic(self, request):
        self.admin.create_topics([NewTopic(request.topic, request.count, 1)])

    def list_topics(self, _request):
        return self.admin.list_topics()

    def list_leaders(self, request):
        [topic] = self.admin.describe_topics([request.topic])
        return [partition["leader_id"] for partition in topic["partitions"]]

    def grow_topic(self, request):
        self.admin.create_partitions({request.topic: NewPartitions(request.count)})

    def get_config(self, request):
        configs = self.admin.describe_configs([ConfigResource("topic", request.topic)], config_filter="all")
        return configs["topic"][request.topic][request.name]["value"]

    def set_config(self, request):
        self.admin.alter_configs([ConfigResource("topic", request.topic, {request.name: request.value})])

    def delete_topic(self, request):
        self.admin.delete_topics([request.topic])

    def list_groups(self, _request):
        return [group["group_id"] for group in self.admin.list_groups()]

    def describe_group(self, request):
        group = self.admin.describe_groups([request.group])[request.group]
        return {"state": group["group_state"], "assignor": group["protocol_data"], "members": len(group["members"])}

    def fetch_committed(self, request):
        return self.admin.list_group_offsets(request.group)[request.group][TopicPartition(request.topic, 0)].offset

    def delete_group(self, request):
        outcome = self.admin.delete_groups([request.group])[request.group]
        if outcome != "OK":
            raise RuntimeError(outcome)

    @cached_property
    def admin(self):
        return KafkaAdminClient(bootstrap_servers=self.bootstrap_servers)

    def consumer(self, **config):
        return KafkaConsumer(
            bootstrap_servers=self.bootstrap_servers,
            enable_auto_commit=False,
            auto_offset_reset="earliest",
            heartbeat_interval_ms=100,
            fetch_max_wait_ms=100,
            **config,
        )

    def next_records(self, consumer):
        return [
            to_json(each.partition, each.offset, each.timestamp, each.key, each.value, each.headers)
            for records in consumer.poll(timeout_ms=50).values()
            for each in records
        ]


if __name__ == "__main__":
    KafkaPython().serve()
