import java.time.Duration;
import java.util.Map;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** What MirrorMaker does for one topic, with large batches and no transactions. Arguments: source, remote, topic. */
public class CopyLoop {
  public static void main(String[] args) {
    String topic = args[2];
    var consumer = new KafkaConsumer<>(
        Map.of("bootstrap.servers", args[0], "auto.offset.reset", "earliest", "isolation.level", "read_committed"),
        new ByteArrayDeserializer(), new ByteArrayDeserializer());
    var producer = new KafkaProducer<>(
        Map.of("bootstrap.servers", args[1], "compression.type", "zstd", "batch.size", 512 * 1024, "linger.ms", 50),
        new ByteArraySerializer(), new ByteArraySerializer());
    consumer.assign(consumer.partitionsFor(topic).stream().map(it -> new TopicPartition(topic, it.partition())).toList());
    while (true) {
      for (var it : consumer.poll(Duration.ofSeconds(1))) {
        producer.send(new ProducerRecord<>(topic, it.partition(), it.timestamp(), it.key(), it.value(), it.headers()));
      }
    }
  }
}
