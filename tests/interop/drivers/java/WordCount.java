import java.util.*;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.*;

/** A Kafka Streams application that writes "word count" to `counts` for each record of `words`, exactly once. */
public class WordCount {
    public static void main(String[] args) {
        var config = new Properties();
        config.put("bootstrap.servers", args[0]);
        config.put("state.dir", args[1]);
        config.put("group.instance.id", args[2]);
        config.put("application.id", "word-count");
        config.put("processing.guarantee", "exactly_once_v2");
        config.put("default.key.serde", Serdes.StringSerde.class);
        config.put("default.value.serde", Serdes.StringSerde.class);
        // Without a cache every step of a count is written, so one that is lost or repeated shows.
        config.put("statestore.cache.max.bytes", 0);
        // Long enough that a kill nearly always finds a transaction open.
        config.put("commit.interval.ms", 1_500);
        config.put("session.timeout.ms", 10_000);
        config.put("heartbeat.interval.ms", 500);

        var builder = new StreamsBuilder();
        builder.<String, String>stream("words")
            .groupBy((key, word) -> word)
            .count()
            .toStream()
            .mapValues((word, count) -> word + " " + count)
            .peek((word, line) -> System.out.println(line))
            .to("counts");
        new KafkaStreams(builder.build(), config).start();
    }
}
