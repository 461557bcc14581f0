"""Drives kafka-python 2.0.2, which guesses the broker's release instead of negotiating each version."""

import sys

import six

# The copy of six inside this release cannot be imported from Python 3.12 on.
sys.modules["kafka.vendor.six.moves"] = six.moves

from kafka import TopicPartition
from kafka.admin import ConfigResource
from kafka.errors import NoError

from kafka_python import KafkaPython


class OldKafkaPython(KafkaPython):
    def list_leaders(self, request):
        [topic] = self.admin.describe_topics([request.topic])
        return [partition["leader"] for partition in topic["partitions"]]

    def get_config(self, request):
        [response] = self.admin.describe_configs([ConfigResource("topic", request.topic)])
        [(*_, entries)] = response.resources
        return next(value for name, value, *_ in entries if name == request.name)

    def list_groups(self, _request):
        return [name for name, _protocol_type in self.admin.list_consumer_groups()]

    def describe_group(self, request):
        [group] = self.admin.describe_consumer_groups([request.group])
        return {"state": group.state, "assignor": group.protocol, "members": len(group.members)}

    def fetch_committed(self, request):
        return self.admin.list_consumer_group_offsets(request.group)[TopicPartition(request.topic, 0)].offset

    def delete_group(self, request):
        [(_, error)] = self.admin.delete_consumer_groups([request.group])
        if error is not NoError:
            raise error()


OldKafkaPython().serve()
