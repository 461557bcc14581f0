import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.locks.LockSupport;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/**
 * Sends numbered records to each partition in turn, on a fixed schedule, while something happens to the cluster.
 *
 * <p>It prints "flowing" once it has warmed up. After a line on standard input it carries on until every partition has
 * answered a record sent since, and prints the longest wait between two acknowledgements of one partition. After another
 * line it reads the topic, and fails unless each acknowledged record is there, once, at the offset that it was given.
 */
public class SteadyProducer {
  record Place(int partition, long offset) {}

  static final Map<Integer, Place> acknowledged = new HashMap<>();
  static final Map<Integer, Long> lastAckNanos = new HashMap<>();
  static long longestGapNanos;
  static int failures;

  /** Arguments: servers, topic, record bytes, records a second, and any settings of the producer as key=value. */
  public static void main(String[] args) throws Exception {
    var servers = args[0];
    var topic = args[1];
    var config = new HashMap<String, Object>(Map.of("bootstrap.servers", servers));
    for (int index = 4; index < args.length; index++) config.put(args[index].split("=")[0], args[index].split("=")[1]);
    var input = new BufferedReader(new InputStreamReader(System.in));

    try (var producer = new KafkaProducer<>(config, new ByteArraySerializer(), new ByteArraySerializer())) {
      var sender = new Sender(producer, topic, Integer.parseInt(args[2]), Integer.parseInt(args[3]));
      sender.sendUntilAnswered();
      for (int count = 0; count < sender.recordsPerSecond / 2; count++) sender.sendNext(null);
      forgetGaps();
      System.out.println("flowing");
      while (!input.ready()) sender.sendNext(null);
      input.readLine();
      sender.sendUntilAnswered();
    }
    System.out.println("longest gap " + longestGapNanos + " ns, failed " + failures);

    input.readLine();
    readBack(servers, topic);
  }

  static class Sender {
    final KafkaProducer<byte[], byte[]> producer;
    final String topic;
    final int recordBytes, recordsPerSecond, partitions;
    final long startNanos;
    int sent;

    Sender(KafkaProducer<byte[], byte[]> producer, String topic, int recordBytes, int recordsPerSecond) {
      this.producer = producer;
      this.topic = topic;
      this.recordBytes = recordBytes;
      this.recordsPerSecond = recordsPerSecond;
      partitions = producer.partitionsFor(topic).size();
      startNanos = System.nanoTime();
    }

    void sendUntilAnswered() {
      var unanswered = new CountDownLatch(partitions);
      for (int count = 0; count < partitions; count++) sendNext(unanswered);
      while (unanswered.getCount() > 0) sendNext(null);
    }

    void sendNext(CountDownLatch unanswered) {
      int number = sent++;
      long dueNanos = startNanos + number * 1_000_000_000L / recordsPerSecond;
      while (System.nanoTime() < dueNanos) LockSupport.parkNanos(dueNanos - System.nanoTime());
      byte[] value = ByteBuffer.allocate(recordBytes).putInt(number).array();
      producer.send(new ProducerRecord<>(topic, number % partitions, null, value), (metadata, error) -> {
        noteAnswer(number, metadata, error);
        if (unanswered != null) unanswered.countDown();
      });
    }
  }

  static synchronized void noteAnswer(int number, RecordMetadata metadata, Exception error) {
    if (error != null) {
      if (failures++ == 0) error.printStackTrace();
      return;
    }
    long nowNanos = System.nanoTime();
    Long previousNanos = lastAckNanos.put(metadata.partition(), nowNanos);
    if (previousNanos != null) longestGapNanos = Math.max(longestGapNanos, nowNanos - previousNanos);
    acknowledged.put(number, new Place(metadata.partition(), metadata.offset()));
  }

  static synchronized void forgetGaps() {
    longestGapNanos = 0;
  }

  static void readBack(String servers, String topic) {
    var found = new HashMap<Integer, Place>();
    // A fetch that waits for more records would hold up the close.
    Map<String, Object> config = Map.of("bootstrap.servers", servers, "fetch.max.wait.ms", 10);
    try (var consumer = new KafkaConsumer<>(config, new ByteArrayDeserializer(), new ByteArrayDeserializer())) {
      var partitions = lastAckNanos.keySet().stream().map(index -> new TopicPartition(topic, index)).toList();
      consumer.assign(partitions);
      consumer.seekToBeginning(partitions);
      var ends = consumer.endOffsets(partitions);
      while (partitions.stream().anyMatch(partition -> consumer.position(partition) < ends.get(partition))) {
        for (var record : consumer.poll(Duration.ofMillis(100))) {
          int number = ByteBuffer.wrap(record.value()).getInt();
          if (found.put(number, new Place(record.partition(), record.offset())) != null) {
            throw new IllegalStateException("Record " + number + " is stored twice");
          }
        }
      }
    }
    acknowledged.forEach((number, place) -> {
      // The answer to a retry of a batch that was already stored need not have an offset.
      boolean isThere = place.offset() < 0 ? found.containsKey(number) : place.equals(found.get(number));
      if (isThere) return;
      throw new IllegalStateException("Record " + number + " was acknowledged at " + place + ", not " + found.get(number));
    });
  }
}
