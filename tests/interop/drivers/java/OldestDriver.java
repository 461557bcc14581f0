import java.util.*;
import org.apache.kafka.clients.admin.*;
import org.apache.kafka.clients.consumer.*;
import org.apache.kafka.common.TopicPartition;

/** Drives release 0.11, the first to write record batches. It can neither add partitions nor administer groups. */
public class OldestDriver extends Driver {
    public static void main(String[] args) throws Exception {
        new OldestDriver(args[0]).serve();
    }

    OldestDriver(String bootstrapServers) {
        super(bootstrapServers);
    }

    ConsumerRecords<byte[], byte[]> pollBriefly(KafkaConsumer<byte[], byte[]> consumer) {
        return consumer.poll(50);
    }

    TopicDescription describe(String topic) throws Exception {
        return admin().describeTopics(List.of(topic)).all().get().get(topic);
    }

    void sendOffsets(Map<TopicPartition, OffsetAndMetadata> offsets, String group) {
        transactor.sendOffsetsToTransaction(offsets, group);
    }

    public void createTopic(Request request) throws Exception {
        admin().createTopics(List.of(new NewTopic(request.topic, request.count, (short) 1))).all().get();
    }

    public void setConfig(Request request) throws Exception {
        var config = new Config(List.of(new ConfigEntry(request.name, request.value)));
        admin().alterConfigs(Map.of(resource(request.topic), config)).all().get();
    }
}
