import java.time.Duration;
import java.util.*;
import org.apache.kafka.clients.admin.*;
import org.apache.kafka.clients.consumer.*;
import org.apache.kafka.common.TopicPartition;

/** Drives the current release of the Java client. */
public class CurrentDriver extends Driver {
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
