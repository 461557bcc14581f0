import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.Collectors;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/**
 * Sends records to one partition on a fixed schedule, and prints each one's nanoseconds from when it was due until a
 * consumer had it. Kafka's own EndToEndLatency waits for each record before sending the next, so it has no set rate,
 * and a stall counts once instead of once for every record that it held up.
 */
public class FixedRateLatency {
  public static void main(String[] args) {
    var servers = args[0];
    var partition = new TopicPartition(args[1], 0);
    int records = Integer.parseInt(args[2]);
    int recordBytes = Integer.parseInt(args[3]);
    long intervalNanos = 1_000_000_000L / Integer.parseInt(args[4]);

    Map<String, Object> producerConfig = Map.of("bootstrap.servers", servers, "linger.ms", 0);
    Map<String, Object> consumerConfig = Map.of("bootstrap.servers", servers);
    try (var producer = new KafkaProducer<>(producerConfig, new ByteArraySerializer(), new ByteArraySerializer());
        var consumer = new KafkaConsumer<>(consumerConfig, new ByteArrayDeserializer(), new ByteArrayDeserializer())) {
      consumer.assign(List.of(partition));
      consumer.seek(partition, 0);

      long startNanos = System.nanoTime();
      var sender = new Thread(() -> {
        for (int index = 0; index < records; index++) {
          long dueNanos = startNanos + index * intervalNanos;
          while (System.nanoTime() < dueNanos) LockSupport.parkNanos(dueNanos - System.nanoTime());
          byte[] value = ByteBuffer.allocate(recordBytes).putInt(index).array();
          producer.send(new ProducerRecord<>(partition.topic(), partition.partition(), null, value));
        }
      });
      sender.setDaemon(true);
      sender.start();

      long[] latencies = new long[records];
      for (int index = 0; index < records; ) {
        var batch = consumer.poll(Duration.ofSeconds(30));
        long nowNanos = System.nanoTime();
        if (batch.isEmpty()) throw new IllegalStateException("Record " + index + " never arrived");
        for (var record : batch) {
          int found = ByteBuffer.wrap(record.value()).getInt();
          if (found != index) throw new IllegalStateException("Record " + found + " came in place of " + index);
          latencies[index] = nowNanos - (startNanos + index * intervalNanos);
          index++;
        }
      }
      System.out.println(Arrays.stream(latencies).mapToObj(Long::toString).collect(Collectors.joining("\n")));
    }
  }
}
