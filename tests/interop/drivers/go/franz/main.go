// Drives franz-go.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	. "rivulet/interop/driver"
)

var ctx = context.Background()

var codecs = map[string]kgo.CompressionCodec{
	"none":   kgo.NoCompression(),
	"gzip":   kgo.GzipCompression(),
	"snappy": kgo.SnappyCompression(),
	"lz4":    kgo.Lz4Compression(),
	"zstd":   kgo.ZstdCompression(),
}

var acks = map[int16]kgo.Acks{-1: kgo.AllISRAcks(), 0: kgo.NoAck(), 1: kgo.LeaderAck()}

type Franz struct {
	admin     *kadm.Client
	member    *kgo.Client
	ownership Ownership

	transactor    *kgo.Client
	transactional []kgo.Opt
	// The library sends offsets only in a session, where one client is both member and transactor.
	session *kgo.GroupTransactSession
}

func main() {
	Serve(&Franz{admin: kadm.NewClient(connect(kgo.MetadataMinAge(10 * time.Millisecond)))})
}

func connect(options ...kgo.Opt) *kgo.Client { return Must(kgo.NewClient(withDefaults(options)...)) }

func withDefaults(options []kgo.Opt) []kgo.Opt {
	log := kgo.WithLogger(kgo.BasicLogger(os.Stderr, kgo.LogLevelWarn, nil))
	return append(options, kgo.SeedBrokers(os.Args[1]), kgo.FetchMaxWait(Beat), log)
}

func (*Franz) Produce(r Request) []int64 {
	options := []kgo.Opt{
		kgo.DefaultProduceTopic(r.Topic),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.RequiredAcks(acks[r.Acks]),
		kgo.ProducerBatchCompression(codecs[r.Codec]),
	}
	if r.Acks != -1 {
		options = append(options, kgo.DisableIdempotentWrite())
	}
	client := connect(options...)
	defer client.Close()
	records := Map(r.Records, toFranz)
	Check(client.ProduceSync(ctx, records...).FirstErr())
	return Map(records, func(record *kgo.Record) int64 { return record.Offset })
}

func (f *Franz) InitTransactions(r Request) {
	f.transactional = []kgo.Opt{
		kgo.TransactionalID(r.TransactionalID),
		kgo.TransactionTimeout(time.Duration(r.TimeoutMs) * time.Millisecond),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
	}
	f.transactor = connect(f.transactional...)
	_, _, err := f.transactor.ProducerID(ctx)
	Check(err)
}

func (f *Franz) BeginTransaction(Request) {
	if f.session != nil {
		Check(f.session.Begin())
	} else {
		Check(f.transactor.BeginTransaction())
	}
}

func (f *Franz) Send(r Request) {
	records := Map(r.Records, toFranz)
	for _, record := range records {
		record.Topic = r.Topic
	}
	Check(f.transactor.ProduceSync(ctx, records...).FirstErr())
}

// SendOffsets leaves it to the session, which sends them as it commits.
func (*Franz) SendOffsets(Request) {}

func (f *Franz) CommitTransaction(Request) { f.end(kgo.TryCommit) }

func (f *Franz) AbortTransaction(Request) { f.end(kgo.TryAbort) }

func (f *Franz) end(outcome kgo.TransactionEndTry) {
	if f.session == nil {
		Check(f.transactor.EndTransaction(ctx, outcome))
	} else if Must(f.session.End(ctx, outcome)) != bool(outcome) {
		panic("the session aborted instead of committing")
	}
}

func (*Franz) Read(r Request) (records []Record) {
	client := connect(kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{r.Topic: {0: kgo.NewOffset().At(r.Offset)}}))
	defer client.Close()
	for len(records) < r.Count {
		records = append(records, nextRecords(client)...)
	}
	return records
}

func (f *Franz) FindOffset(r Request) int64 {
	listed := Must(f.admin.ListOffsetsAfterMilli(ctx, r.Timestamp, r.Topic))
	Check(listed.Error())
	found := listed[r.Topic][0]
	// Where the broker finds no record, kadm substitutes the end offset, which has no timestamp.
	if r.Timestamp >= 0 && found.Timestamp == -1 {
		return -1
	}
	return found.Offset
}

func (f *Franz) Join(r Request) {
	notify := func(callback func(...int32)) func(context.Context, *kgo.Client, map[string][]int32) {
		return func(_ context.Context, _ *kgo.Client, partitions map[string][]int32) {
			callback(partitions[r.Topic]...)
		}
	}
	options := []kgo.Opt{
		kgo.ConsumerGroup(r.Group),
		kgo.ConsumeTopics(r.Topic),
		kgo.DisableAutoCommit(),
		kgo.HeartbeatInterval(Beat),
		kgo.OnPartitionsAssigned(notify(f.ownership.Assign)),
		kgo.OnPartitionsRevoked(notify(f.ownership.Revoke)),
	}
	if !r.Cooperative {
		options = append(options, kgo.Balancers(kgo.RangeBalancer()))
	}
	if r.InstanceID != "" {
		options = append(options, kgo.InstanceID(r.InstanceID))
	}
	if r.Isolation == "read_committed" {
		options = append(options, kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	}
	if f.transactor == nil {
		f.member = connect(options...)
		return
	}
	f.transactor.Close()
	f.session = Must(kgo.NewGroupTransactSession(withDefaults(append(options, f.transactional...))...))
	f.member, f.transactor = f.session.Client(), f.session.Client()
}

func (f *Franz) Poll(Request) any { return f.ownership.PollResult(nextRecords(f.member)) }

func (f *Franz) Commit(Request) { Check(f.member.CommitUncommittedOffsets(ctx)) }

func (f *Franz) Leave(Request) { f.member.Close() }

func (f *Franz) ListBrokers(Request) []string {
	address := func(broker kadm.BrokerDetail) string { return fmt.Sprintf("%s:%d", broker.Host, broker.Port) }
	return Map(Must(f.admin.ListBrokers(ctx)), address)
}

func (f *Franz) CreateTopic(r Request) {
	Must(f.admin.CreateTopic(ctx, int32(r.Count), -1, nil, r.Topic))
}

func (f *Franz) ListTopics(Request) []string { return Must(f.admin.ListTopics(ctx)).Names() }

func (f *Franz) ListLeaders(r Request) []int32 {
	partitions := Must(f.admin.ListTopics(ctx, r.Topic))[r.Topic].Partitions.Sorted()
	return Map(partitions, func(partition kadm.PartitionDetail) int32 { return partition.Leader })
}

func (f *Franz) GrowTopic(r Request) {
	Check(Must(f.admin.UpdatePartitions(ctx, r.Count, r.Topic)).Error())
}

func (f *Franz) GetConfig(r Request) *string {
	for _, config := range Must(f.admin.DescribeTopicConfigs(ctx, r.Topic))[0].Configs {
		if config.Key == r.Name {
			return config.Value
		}
	}
	return nil
}

func (f *Franz) SetConfig(r Request) {
	Check(Must(f.admin.AlterTopicConfigs(ctx, []kadm.AlterConfig{{Name: r.Name, Value: &r.Value}}, r.Topic))[0].Err)
}

func (f *Franz) DeleteTopic(r Request) { Must(f.admin.DeleteTopic(ctx, r.Topic)) }

func (f *Franz) ListGroups(Request) []string { return Must(f.admin.ListGroups(ctx)).Groups() }

func (f *Franz) DescribeGroup(r Request) Group {
	group := Must(f.admin.DescribeGroups(ctx, r.Group))[r.Group]
	Check(group.Err)
	return Group{State: group.State, Assignor: group.Protocol, Members: len(group.Members)}
}

func (f *Franz) FetchCommitted(r Request) int64 {
	return Must(f.admin.FetchOffsets(ctx, r.Group))[r.Topic][0].At
}

func (f *Franz) DeleteGroup(r Request) { Must(f.admin.DeleteGroup(ctx, r.Group)) }

func nextRecords(client *kgo.Client) []Record {
	briefly, cancel := context.WithTimeout(ctx, Beat/2)
	defer cancel()
	fetches := client.PollFetches(briefly)
	if err := fetches.Err(); !errors.Is(err, context.DeadlineExceeded) {
		Check(err)
	}
	return Map(fetches.Records(), fromFranz)
}

func toFranz(record Record) *kgo.Record {
	return &kgo.Record{
		Partition: record.Partition,
		Timestamp: time.UnixMilli(record.Timestamp),
		Key:       record.Key,
		Value:     record.Value,
		Headers:   Map(record.Headers, func(header Header) kgo.RecordHeader { return kgo.RecordHeader(header) }),
	}
}

func fromFranz(record *kgo.Record) Record {
	return Record{
		Partition: record.Partition,
		Offset:    record.Offset,
		Timestamp: record.Timestamp.UnixMilli(),
		Key:       record.Key,
		Value:     record.Value,
		Headers:   Map(record.Headers, func(header kgo.RecordHeader) Header { return Header(header) }),
	}
}
