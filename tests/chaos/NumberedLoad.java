import java.time.Duration;
import java.util.*;
import java.util.concurrent.atomic.AtomicLongArray;
import java.util.stream.IntStream;
import org.apache.kafka.clients.admin.*;
import org.apache.kafka.clients.consumer.*;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.errors.RebalanceInProgressException;
import org.apache.kafka.common.errors.RetriableException;
import org.apache.kafka.common.serialization.*;

/**
 * An idempotent producer, and a group of two that commits. The n-th record sent to a partition says n, so it belongs at
 * offset n, and any loss, duplicate or reordering puts some record at the wrong offset.
 *
 * Prints its progress as lines of JSON. When its input ends, it reads everything back from the brokers that the input
 * names, since they may have moved, and exits. A broken promise ends it at once, with code 1.
 */
public class NumberedLoad {
  static final String TOPIC = "readings";
  static final int PARTITIONS = 6;
  static final List<TopicPartition> ALL =
      IntStream.range(0, PARTITIONS).mapToObj(index -> new TopicPartition(TOPIC, index)).toList();
  static final Duration POLL = Duration.ofMillis(100);

  /** Each holds a count of records for each partition. */
  static final AtomicLongArray sent = new AtomicLongArray(PARTITIONS),
      acknowledged = new AtomicLongArray(PARTITIONS),
      consumed = new AtomicLongArray(PARTITIONS),
      committed = new AtomicLongArray(PARTITIONS);

  static String bootstrapServers;
  static volatile boolean producing = true, consuming = true;

  public static void main(String[] args) throws InterruptedException {
    bootstrapServers = args[0];
    start(NumberedLoad::run).join();
  }

  static void run() throws Exception {
    try (var admin = Admin.create(config(Map.of()))) {
      var topic = new NewTopic(TOPIC, Optional.of(PARTITIONS), Optional.empty());
      admin.createTopics(List.of(topic.configs(Map.of("segment.bytes", "1048576")))).all().get();
    }
    var producer = start(NumberedLoad::produce);
    var members = List.of(start(NumberedLoad::consume), start(NumberedLoad::consume));
    start(NumberedLoad::report);

    bootstrapServers = new String(System.in.readAllBytes());
    producing = false;
    producer.join();
    while (!committed.toString().equals(sent.toString())) Thread.sleep(10);
    consuming = false;
    for (var member : members) member.join();
    readBack();
    printProgress();
  }

  static void produce() throws InterruptedException {
    Map<String, Object> patient = Map.of(
        "enable.idempotence", true, "acks", "all", "delivery.timeout.ms", Integer.MAX_VALUE, "max.block.ms", 600_000);
    try (var producer = new KafkaProducer<>(config(patient), new LongSerializer(), new StringSerializer())) {
      while (producing) {
        for (int partition = 0; partition < PARTITIONS; partition++) {
          long number = sent.getAndIncrement(partition);
          producer.send(new ProducerRecord<>(TOPIC, partition, number, value(partition, number)), (at, error) -> {
            if (error != null) fail(error);
            require(at.offset() == number, "record %d was acknowledged at %s", number, at);
            acknowledged.incrementAndGet(at.partition());
          });
        }
        Thread.sleep(5);
      }
    }
  }

  static void consume() {
    try (var consumer = consumer()) {
      consumer.subscribe(List.of(TOPIC));
      for (int turn = 0; consuming; turn++) {
        for (var record : consumer.poll(POLL)) take(record, consumed);
        var own = List.copyOf(consumer.assignment());
        if (own.isEmpty()) continue;
        try {
          checkCommits(consumer);
          // One partition at a time, so that a lost commit is seen before the next one covers it.
          var partition = own.get(turn % own.size());
          long offset = consumer.position(partition);
          consumer.commitSync(Map.of(partition, new OffsetAndMetadata(offset)));
          committed.accumulateAndGet(partition.partition(), offset, Math::max);
        } catch (CommitFailedException | RebalanceInProgressException | RetriableException refused) {
          // Nothing was promised, and the next poll joins the group again.
        }
      }
    }
  }

  static void checkCommits(Consumer<Long, String> consumer) {
    long[] promised = IntStream.range(0, PARTITIONS).mapToLong(committed::get).toArray();
    var stored = consumer.committed(Set.copyOf(ALL));
    for (var partition : ALL) {
      long found = stored.get(partition) == null ? 0 : stored.get(partition).offset();
      long least = promised[partition.partition()];
      require(found >= least, "the commit of %s@%d is now %d", partition, least, found);
    }
  }

  static void readBack() {
    try (var consumer = consumer()) {
      checkCommits(consumer);
      consumer.endOffsets(ALL).forEach((partition, end) ->
          require(end == sent.get(partition.partition()), "%s ends at %d, of %s sent", partition, end, sent));
      consumer.assign(ALL);
      consumer.seekToBeginning(ALL);
      var read = new AtomicLongArray(PARTITIONS);
      while (!read.toString().equals(sent.toString())) {
        for (var record : consumer.poll(POLL)) take(record, read);
      }
    }
  }

  /** A record may come again after a rebalance, but none may be skipped. */
  static void take(ConsumerRecord<Long, String> record, AtomicLongArray counts) {
    int partition = record.partition();
    long offset = record.offset();
    boolean belongs = record.key() == offset && record.value().equals(value(partition, offset));
    require(belongs, "record %d was read at %s-%d@%d", record.key(), TOPIC, partition, offset);
    long next = counts.getAndAccumulate(partition, offset + 1, Math::max);
    require(offset <= next, "%s-%d skipped from offset %d to %d", TOPIC, partition, next, offset);
  }

  /** Sizes vary so that batches end anywhere in a disk block. */
  static String value(int partition, long number) {
    return (partition + ":" + number + " ").repeat(1 + (int) (number * 37 % 50));
  }

  static Consumer<Long, String> consumer() {
    Map<String, Object> member = Map.of(
        "group.id", "stock", "enable.auto.commit", false, "auto.offset.reset", "earliest", "fetch.max.wait.ms", 100,
        "session.timeout.ms", 10_000, "heartbeat.interval.ms", 1000);
    return new KafkaConsumer<>(config(member), new LongDeserializer(), new StringDeserializer());
  }

  static Map<String, Object> config(Map<String, Object> particular) {
    var config = new HashMap<>(particular);
    config.put("bootstrap.servers", bootstrapServers);
    // By default a client waits 30 s for a box that has fallen silent.
    config.put("request.timeout.ms", 4000);
    // A client that last heard of only one running node asks no other while that one is frozen.
    config.put("metadata.max.age.ms", 1000);
    config.put("socket.connection.setup.timeout.ms", 1000);
    config.put("socket.connection.setup.timeout.max.ms", 2000);
    // By default it forgets the brokers when all are down, and by then the bootstrap addresses are nobody's.
    config.put("metadata.recovery.strategy", "none");
    return config;
  }

  static void report() throws InterruptedException {
    for (; ; Thread.sleep(50)) printProgress();
  }

  static void printProgress() {
    System.out.println("{\"sent\":%s,\"acknowledged\":%s,\"committed\":%s}".formatted(sent, acknowledged, committed));
  }

  static void require(boolean holds, String otherwise, Object... details) {
    if (!holds) fail(new AssertionError("Broken promise: " + otherwise.formatted(details)));
  }

  static void fail(Throwable error) {
    error.printStackTrace();
    Runtime.getRuntime().halt(1);
  }

  interface Work {
    void run() throws Exception;
  }

  static Thread start(Work work) {
    var thread = new Thread(() -> {
      try {
        work.run();
      } catch (Throwable error) {
        fail(error);
      }
    });
    thread.setDaemon(true);
    thread.start();
    return thread;
  }
}
