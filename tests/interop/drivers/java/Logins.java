import com.google.gson.Gson;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** For each set of properties on standard input, writes a record and prints what it reads back, or the error. */
public class Logins {
  public static void main(String[] args) throws Exception {
    for (Map<?, ?> attempt : new Gson().fromJson(new String(System.in.readAllBytes()), Map[].class)) {
      Map<String, Object> properties = new HashMap<>();
      attempt.forEach((key, value) -> properties.put((String) key, value));
      try {
        System.out.println(roundTrip(args[0], properties));
      } catch (Exception error) {
        System.out.println(error);
      }
    }
  }

  static String roundTrip(String topic, Map<String, Object> properties) throws Exception {
    try (var producer = new KafkaProducer<>(properties, new StringSerializer(), new StringSerializer());
        var consumer = new KafkaConsumer<>(properties, new StringDeserializer(), new StringDeserializer())) {
      long offset = producer.send(new ProducerRecord<>(topic, 0, null, "hello")).get().offset();
      var partition = new TopicPartition(topic, 0);
      consumer.assign(List.of(partition));
      consumer.seek(partition, offset);
      return consumer.poll(Duration.ofSeconds(30)).iterator().next().value();
    }
  }
}
