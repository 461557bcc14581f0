// Drives sarama: the current release, or with shopify.mod and the shopify tag, 1.38.1, which assumes Kafka 1.0.
package main

import (
	"context"
	"log"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/IBM/sarama"

	. "rivulet/interop/driver"
)

var brokers = os.Args[1:]

var cooperativeStrategy sarama.BalanceStrategy

var admin = sync.OnceValue(func() sarama.ClusterAdmin { return Must(sarama.NewClusterAdmin(brokers, newConfig())) })

type Sarama struct {
	group      sarama.ConsumerGroup
	deliveries chan delivery
	// The session of the last record that a poll returned.
	session   sarama.ConsumerGroupSession
	ownership Ownership
}

type delivery struct {
	session sarama.ConsumerGroupSession
	message *sarama.ConsumerMessage
}

func main() {
	Serve(&Sarama{deliveries: make(chan delivery)})
}

func newConfig() *sarama.Config {
	config := sarama.NewConfig()
	config.Consumer.MaxWaitTime = Beat
	config.Consumer.Group.Heartbeat.Interval = Beat
	config.Consumer.Offsets.AutoCommit.Enable = false
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	return config
}

func (*Sarama) Produce(r Request) []int64 {
	config := newConfig()
	config.Producer.Return.Successes = true
	config.Producer.Partitioner = sarama.NewManualPartitioner
	config.Producer.RequiredAcks = sarama.RequiredAcks(r.Acks)
	Check(config.Producer.Compression.UnmarshalText([]byte(r.Codec)))
	if r.Acks == -1 {
		config.Producer.Idempotent = true
		config.Net.MaxOpenRequests = 1
	}
	client := Must(sarama.NewClient(brokers, config))
	defer client.Close()
	// Partitions race to open their leader's connection. A loser's first batch is never sent, and its next is out of order.
	for _, broker := range client.Brokers() {
		_ = broker.Open(config)
		_, _ = broker.Connected()
	}
	producer := Must(sarama.NewSyncProducerFromClient(client))
	defer producer.Close()
	messages := Map(r.Records, func(record Record) *sarama.ProducerMessage { return toSarama(r.Topic, record) })
	if err := producer.SendMessages(messages); err != nil {
		Check(err.(sarama.ProducerErrors)[0])
	}
	return Map(messages, func(message *sarama.ProducerMessage) int64 { return message.Offset })
}

func (*Sarama) Read(r Request) (records []Record) {
	consumer := Must(sarama.NewConsumer(brokers, newConfig()))
	defer consumer.Close()
	partition := Must(consumer.ConsumePartition(r.Topic, 0, r.Offset))
	defer partition.Close()
	for len(records) < r.Count {
		records = append(records, fromSarama(<-partition.Messages()))
	}
	return records
}

func (*Sarama) FindOffset(r Request) int64 {
	client := Must(sarama.NewClient(brokers, newConfig()))
	defer client.Close()
	return Must(client.GetOffset(r.Topic, 0, r.Timestamp))
}

func (s *Sarama) Join(r Request) {
	config := newConfig()
	config.Consumer.Group.InstanceId = r.InstanceID
	if r.Cooperative {
		config.Consumer.Group.Rebalance.GroupStrategies = []sarama.BalanceStrategy{cooperativeStrategy}
	}
	s.group = Must(sarama.NewConsumerGroup(brokers, r.Group, config))
	go func() {
		var err error
		for err == nil { // An eager rebalance ends each call.
			err = s.group.Consume(context.Background(), []string{r.Topic}, s)
		}
		log.Print(err)
	}()
}

func (*Sarama) Setup(sarama.ConsumerGroupSession) error { return nil }

func (*Sarama) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (s *Sarama) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	s.ownership.Assign(claim.Partition())
	defer s.ownership.Revoke(claim.Partition())
	for message := range claim.Messages() {
		select {
		case s.deliveries <- delivery{session, message}:
		case <-session.Context().Done():
		}
	}
	return nil
}

func (s *Sarama) Poll(Request) any {
	var records []Record
	for timeout := time.After(Beat / 2); ; {
		select {
		case next := <-s.deliveries:
			s.session = next.session
			s.session.MarkMessage(next.message, "")
			records = append(records, fromSarama(next.message))
		case <-timeout:
			return s.ownership.PollResult(records)
		}
	}
}

func (s *Sarama) Commit(Request) { s.session.Commit() }

func (s *Sarama) Leave(Request) { Check(s.group.Close()) }

func (*Sarama) ListBrokers(Request) []string {
	described, _, err := admin().DescribeCluster()
	return Map(Must(described, err), (*sarama.Broker).Addr)
}

func (*Sarama) CreateTopic(r Request) {
	Check(admin().CreateTopic(r.Topic, &sarama.TopicDetail{NumPartitions: int32(r.Count), ReplicationFactor: 1}, false))
}

func (*Sarama) ListTopics(Request) []string { return names(Must(admin().ListTopics())) }

func (*Sarama) ListLeaders(r Request) []int32 {
	partitions := Must(admin().DescribeTopics([]string{r.Topic}))[0].Partitions
	return Map(partitions, func(partition *sarama.PartitionMetadata) int32 { return partition.Leader })
}

func (*Sarama) GrowTopic(r Request) {
	Check(admin().CreatePartitions(r.Topic, int32(r.Count), nil, false))
}

func (*Sarama) GetConfig(r Request) string {
	resource := sarama.ConfigResource{Type: sarama.TopicResource, Name: r.Topic, ConfigNames: []string{r.Name}}
	return Must(admin().DescribeConfig(resource))[0].Value
}

func (*Sarama) SetConfig(r Request) {
	Check(admin().AlterConfig(sarama.TopicResource, r.Topic, map[string]*string{r.Name: &r.Value}, false))
}

func (*Sarama) DeleteTopic(r Request) { Check(admin().DeleteTopic(r.Topic)) }

func (*Sarama) ListGroups(Request) []string { return names(Must(admin().ListConsumerGroups())) }

func (*Sarama) DescribeGroup(r Request) Group {
	group := Must(admin().DescribeConsumerGroups([]string{r.Group}))[0]
	return Group{State: group.State, Assignor: group.Protocol, Members: len(group.Members)}
}

func (*Sarama) FetchCommitted(r Request) int64 {
	return Must(admin().ListConsumerGroupOffsets(r.Group, map[string][]int32{r.Topic: {0}})).GetBlock(r.Topic, 0).Offset
}

func (*Sarama) DeleteGroup(r Request) { Check(admin().DeleteConsumerGroup(r.Group)) }

func names[V any](named map[string]V) []string { return slices.AppendSeq([]string{}, maps.Keys(named)) }

func toSarama(topic string, record Record) *sarama.ProducerMessage {
	return &sarama.ProducerMessage{
		Topic:     topic,
		Partition: record.Partition,
		Timestamp: time.UnixMilli(record.Timestamp),
		Key:       sarama.ByteEncoder(record.Key),
		Value:     sarama.ByteEncoder(record.Value),
		Headers: Map(record.Headers, func(header Header) sarama.RecordHeader {
			return sarama.RecordHeader{Key: []byte(header.Key), Value: header.Value}
		}),
	}
}

func fromSarama(message *sarama.ConsumerMessage) Record {
	return Record{
		Partition: message.Partition,
		Offset:    message.Offset,
		Timestamp: message.Timestamp.UnixMilli(),
		Key:       message.Key,
		Value:     message.Value,
		Headers: Map(message.Headers, func(header *sarama.RecordHeader) Header {
			return Header{Key: string(header.Key), Value: header.Value}
		}),
	}
}
