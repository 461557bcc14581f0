import com.google.gson.*;
import java.io.*;
import java.lang.reflect.InvocationTargetException;
import java.nio.charset.StandardCharsets;
import java.util.*;
import java.util.concurrent.Future;
import org.apache.kafka.clients.admin.*;
import org.apache.kafka.clients.consumer.*;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.config.ConfigResource;
import org.apache.kafka.common.header.internals.RecordHeaders;
import org.apache.kafka.common.serialization.*;

/** The calls that compile against every release of the Java client. Each public method is one call. */
public abstract class Driver {
    static class Request {
        String call, topic, codec, group, instanceId, name, value, isolation, assignor, pattern, transactionalId;
        int acks, count, maxInFlight, timeoutMs;
        long offset, timestamp;
        boolean cooperative;
        List<Message> records;
    }

    record Header(String key, String value) {}

    record Message(int partition, long offset, long timestamp, String key, String value, List<Header> headers) {}

    KafkaConsumer<byte[], byte[]> member;
    KafkaProducer<byte[], byte[]> transactor;
    private final String bootstrapServers;
    private final Set<Integer> assigned = new TreeSet<>();
    private final List<Integer> revoked = new ArrayList<>();
    private AdminClient admin;

    Driver(String bootstrapServers) {
        this.bootstrapServers = bootstrapServers;
    }

    abstract ConsumerRecords<byte[], byte[]> pollBriefly(KafkaConsumer<byte[], byte[]> consumer);

    abstract TopicDescription describe(String topic) throws Exception;

    abstract void sendOffsets(Map<TopicPartition, OffsetAndMetadata> offsets, String group);

    void serve() throws Exception {
        var json = new GsonBuilder().serializeNulls().create();
        var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        var output = new PrintStream(System.out, true, StandardCharsets.UTF_8);
        for (String line; (line = input.readLine()) != null; ) {
            var request = json.fromJson(line, Request.class);
            var reply = new HashMap<String, Object>();
            try {
                reply.put("result", getClass().getMethod(request.call, Request.class).invoke(this, request));
            } catch (InvocationTargetException failure) {
                var trace = new StringWriter();
                failure.getCause().printStackTrace(new PrintWriter(trace));
                reply.put("error", trace.toString());
            }
            output.println(json.toJson(reply));
        }
    }

    public List<Long> produce(Request request) throws Exception {
        var config = config();
        config.put("acks", String.valueOf(request.acks));
        config.put("enable.idempotence", request.acks == -1);
        config.put("compression.type", request.codec);
        if (request.maxInFlight > 0) config.put("max.in.flight.requests.per.connection", request.maxInFlight);
        try (var producer = producer(config)) {
            return sendAll(producer, request);
        }
    }

    public void initTransactions(Request request) {
        var config = config();
        config.put("transactional.id", request.transactionalId);
        config.put("transaction.timeout.ms", request.timeoutMs);
        transactor = producer(config);
        transactor.initTransactions();
    }

    public void beginTransaction(Request request) {
        transactor.beginTransaction();
    }

    public void send(Request request) throws Exception {
        sendAll(transactor, request);
    }

    public void sendOffsets(Request request) {
        var offsets = new HashMap<TopicPartition, OffsetAndMetadata>();
        member.assignment().forEach(each -> offsets.put(each, new OffsetAndMetadata(member.position(each))));
        sendOffsets(offsets, request.group);
    }

    public void commitTransaction(Request request) {
        transactor.commitTransaction();
    }

    public void abortTransaction(Request request) {
        transactor.abortTransaction();
    }

    public List<Message> read(Request request) {
        var partition = new TopicPartition(request.topic, 0);
        try (var consumer = consumer(config())) {
            consumer.assign(List.of(partition));
            consumer.seek(partition, request.offset);
            var messages = new ArrayList<Message>();
            while (messages.size() < request.count) messages.addAll(nextMessages(consumer));
            return messages;
        }
    }

    public long findOffset(Request request) {
        var partition = new TopicPartition(request.topic, 0);
        try (var consumer = consumer(config())) {
            if (request.timestamp == -1) return consumer.endOffsets(List.of(partition)).get(partition);
            if (request.timestamp == -2) return consumer.beginningOffsets(List.of(partition)).get(partition);
            var found = consumer.offsetsForTimes(Map.of(partition, request.timestamp)).get(partition);
            return found == null ? -1 : found.offset();
        }
    }

    public void join(Request request) {
        var config = memberConfig(request);
        config.put("heartbeat.interval.ms", 100);
        if (request.cooperative) {
            config.put("partition.assignment.strategy", "org.apache.kafka.clients.consumer.CooperativeStickyAssignor");
        }
        member = consumer(config);
        member.subscribe(List.of(request.topic), new ConsumerRebalanceListener() {
            public void onPartitionsAssigned(Collection<TopicPartition> partitions) {
                partitions.forEach(each -> assigned.add(each.partition()));
            }

            public void onPartitionsRevoked(Collection<TopicPartition> partitions) {
                partitions.forEach(each -> assigned.remove(each.partition()));
                partitions.forEach(each -> revoked.add(each.partition()));
            }
        });
    }

    public Object poll(Request request) {
        return Map.of("records", nextMessages(member), "assigned", assigned, "revoked", revoked);
    }

    public void commit(Request request) {
        member.commitSync();
    }

    public void leave(Request request) {
        member.close();
    }

    public List<String> listBrokers(Request request) throws Exception {
        return admin().describeCluster().nodes().get().stream().map(node -> node.host() + ":" + node.port()).toList();
    }

    public Collection<String> listTopics(Request request) throws Exception {
        return admin().listTopics().names().get();
    }

    public List<Integer> listLeaders(Request request) throws Exception {
        return describe(request.topic).partitions().stream().map(partition -> partition.leader().id()).toList();
    }

    public String getConfig(Request request) throws Exception {
        var topic = resource(request.topic);
        return admin().describeConfigs(List.of(topic)).all().get().get(topic).get(request.name).value();
    }

    public void deleteTopic(Request request) throws Exception {
        admin().deleteTopics(List.of(request.topic)).all().get();
    }

    AdminClient admin() {
        if (admin == null) admin = AdminClient.create(config());
        return admin;
    }

    static ConfigResource resource(String topic) {
        return new ConfigResource(ConfigResource.Type.TOPIC, topic);
    }

    private Map<String, Object> config() {
        return new HashMap<>(Map.of("bootstrap.servers", bootstrapServers));
    }

    Map<String, Object> memberConfig(Request request) {
        var config = config();
        config.put("group.id", request.group);
        if (request.instanceId != null) config.put("group.instance.id", request.instanceId);
        if (request.isolation != null) config.put("isolation.level", request.isolation);
        return config;
    }

    private static KafkaProducer<byte[], byte[]> producer(Map<String, Object> config) {
        return new KafkaProducer<>(config, new ByteArraySerializer(), new ByteArraySerializer());
    }

    private static List<Long> sendAll(KafkaProducer<byte[], byte[]> producer, Request request) throws Exception {
        var sends = new ArrayList<Future<RecordMetadata>>();
        for (var message : request.records) sends.add(producer.send(toRecord(request.topic, message)));
        var offsets = new ArrayList<Long>();
        for (var send : sends) offsets.add(send.get().offset());
        return offsets;
    }

    static KafkaConsumer<byte[], byte[]> consumer(Map<String, Object> config) {
        config.put("enable.auto.commit", false);
        config.put("auto.offset.reset", "earliest");
        config.put("fetch.max.wait.ms", 100);
        return new KafkaConsumer<>(config, new ByteArrayDeserializer(), new ByteArrayDeserializer());
    }

    private List<Message> nextMessages(KafkaConsumer<byte[], byte[]> consumer) {
        var messages = new ArrayList<Message>();
        pollBriefly(consumer).forEach(record -> messages.add(toMessage(record)));
        return messages;
    }

    private static ProducerRecord<byte[], byte[]> toRecord(String topic, Message message) {
        var headers = new RecordHeaders();
        message.headers.forEach(header -> headers.add(header.key, decode(header.value)));
        return new ProducerRecord<>(
            topic, message.partition, message.timestamp, decode(message.key), decode(message.value), headers);
    }

    private static Message toMessage(ConsumerRecord<byte[], byte[]> record) {
        var headers = new ArrayList<Header>();
        record.headers().forEach(header -> headers.add(new Header(header.key(), encode(header.value()))));
        return new Message(
            record.partition(), record.offset(), record.timestamp(), encode(record.key()), encode(record.value()), headers);
    }

    private static byte[] decode(String text) {
        return text == null ? null : Base64.getDecoder().decode(text);
    }

    private static String encode(byte[] bytes) {
        return bytes == null ? null : Base64.getEncoder().encodeToString(bytes);
    }
}
