import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.kafka.clients.consumer.AcknowledgeType;
import org.apache.kafka.clients.consumer.KafkaShareConsumer;
import org.apache.kafka.common.serialization.StringDeserializer;

/**
 * Arguments: servers, group, topic, and the number of records. Two workers print each delivery with its count, until all
 * records are done with. They reject the value "bad", release "again" the first time, and accept all else.
 */
public class ShareWorkers {
  public static void main(String[] args) throws Exception {
    var left = new AtomicInteger(Integer.parseInt(args[3]));
    var other = new Thread(() -> work(args, left));
    other.start();
    work(args, left);
    other.join();
  }

  static void work(String[] args, AtomicInteger left) {
    Map<String, Object> properties = Map.of(
        "bootstrap.servers", args[0],
        "group.id", args[1],
        "share.acknowledgement.mode", "explicit",
        "fetch.max.wait.ms", "50");
    try (var consumer = new KafkaShareConsumer<>(properties, new StringDeserializer(), new StringDeserializer())) {
      consumer.subscribe(List.of(args[2]));
      while (left.get() > 0) {
        for (var record : consumer.poll(Duration.ofMillis(50))) {
          short count = record.deliveryCount().get();
          System.out.println(record.value() + " " + count);
          if (record.value().equals("again") && count == 1) {
            consumer.acknowledge(record, AcknowledgeType.RELEASE);
            continue;
          }
          consumer.acknowledge(record, record.value().equals("bad") ? AcknowledgeType.REJECT : AcknowledgeType.ACCEPT);
          left.decrementAndGet();
        }
        consumer.commitSync().values().forEach(outcome -> outcome.ifPresent(error -> System.out.println(error)));
      }
    }
  }
}
