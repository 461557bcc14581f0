import java.time.Duration;
import java.util.*;
import java.util.concurrent.locks.LockSupport;
import org.apache.kafka.clients.admin.*;
import org.apache.kafka.clients.consumer.*;
import org.apache.kafka.common.TopicPartition;

/** Drives the current release of the Java client. */
public class CurrentDriver extends Driver {
    record Callback(String kind, long timeMs, List<String> partitions) {}

    private static final Duration REVOCATION_TIME = Duration.ofMillis(700);

    private final List<Callback> callbacks = new ArrayList<>();

    public static void main(String[] args) throws Exception {
        new CurrentDriver(args[0]).serve();
    }

    CurrentDriver(String bootstrapServers) {
        super(bootstrapServers);
    }

    ConsumerRecords<byte[], byte[]> pollBriefly(KafkaConsumer<byte[], byte[]> consumer) {
        return consumer.poll(Duration.ofMillis(50));
    }

    TopicDescription describe(String topic) throws Exception {
        return admin().describeTopics(List.of(topic)).allTopicNames().get().get(topic);
    }

    void sendOffsets(Map<TopicPartition, OffsetAndMetadata> offsets, String group) {
        transactor.sendOffsetsToTransaction(offsets, member.groupMetadata());
    }

    public void subscribe(Request request) {
        var config = memberConfig(request);
        if (request.assignor != null && request.assignor.endsWith("Assignor")) {
            // A class of the client's own, which only the classic protocol can use.
            config.put("partition.assignment.strategy", "org.apache.kafka.clients.consumer." + request.assignor);
            config.put("heartbeat.interval.ms", 100);
        } else {
            config.put("group.protocol", "consumer");
            if (request.assignor != null) config.put("group.remote.assignor", request.assignor);
        }
        var listener = new ConsumerRebalanceListener() {
            public void onPartitionsAssigned(Collection<TopicPartition> partitions) {
                note("assigned", partitions);
            }

            public void onPartitionsRevoked(Collection<TopicPartition> partitions) {
                LockSupport.parkNanos(REVOCATION_TIME.toNanos());
                note("revoked", partitions);
            }

            public void onPartitionsLost(Collection<TopicPartition> partitions) {
                note("lost", partitions);
            }
        };
        member = consumer(config);
        if (request.pattern == null) member.subscribe(List.of(request.topic), listener);
        else member.subscribe(new SubscriptionPattern(request.pattern), listener);
    }

    private void note(String kind, Collection<TopicPartition> partitions) {
        var names = partitions.stream().map(TopicPartition::toString).toList();
        callbacks.add(new Callback(kind, System.nanoTime() / 1_000_000, names));
    }

    public List<Callback> listCallbacks(Request request) {
        return callbacks;
    }

    public void createTopic(Request request) throws Exception {
        admin().createTopics(List.of(new NewTopic(request.topic, Optional.of(request.count), Optional.empty()))).all().get();
    }

    public void setConfig(Request request) throws Exception {
        var change = new AlterConfigOp(new ConfigEntry(request.name, request.value), AlterConfigOp.OpType.SET);
        admin().incrementalAlterConfigs(Map.of(resource(request.topic), List.of(change))).all().get();
    }

    public void growTopic(Request request) throws Exception {
        admin().createPartitions(Map.of(request.topic, NewPartitions.increaseTo(request.count))).all().get();
    }

    public List<String> listGroups(Request request) throws Exception {
        return admin().listGroups().all().get().stream().map(GroupListing::groupId).toList();
    }

    public Object describeGroup(Request request) throws Exception {
        var group = admin().describeConsumerGroups(List.of(request.group)).all().get().get(request.group);
        return Map.of(
            "state", group.groupState().toString(),
            "assignor", group.partitionAssignor(),
            "members", group.members().size());
    }

    public long fetchCommitted(Request request) throws Exception {
        var offsets = admin().listConsumerGroupOffsets(request.group).partitionsToOffsetAndMetadata().get();
        return offsets.get(new TopicPartition(request.topic, 0)).offset();
    }

    public void deleteGroup(Request request) throws Exception {
        admin().deleteConsumerGroups(List.of(request.group)).all().get();
    }
}
