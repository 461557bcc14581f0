// franz-go's idempotent producer, for the chaos tests. tests/chaos/numbered_producer.ts says what it must do.
package main

import (
	"context"
	"encoding/json"
	"io"
	"log"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Counts of records, by partition.
type progress struct {
	sync.Mutex
	Sent         []int64 `json:"sent"`
	Acknowledged []int64 `json:"acknowledged"`
}

func (p *progress) report() {
	p.Lock()
	defer p.Unlock()
	check(json.NewEncoder(os.Stdout).Encode(p))
}

func (p *progress) onDelivery(record *kgo.Record, err error) {
	if err != nil || strconv.FormatInt(record.Offset, 10) != string(record.Value) {
		log.Fatalf("Broken promise: record %s got offset %d and error %v", record.Value, record.Offset, err)
	}
	p.Lock()
	defer p.Unlock()
	p.Acknowledged[record.Partition]++
}

func main() {
	partitions, err := strconv.Atoi(os.Args[3])
	check(err)
	client, err := kgo.NewClient(
		kgo.SeedBrokers(strings.Split(os.Args[1], ",")...),
		kgo.DefaultProduceTopic(os.Args[2]),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.MaxBufferedRecords(3000),
		// Small batches, so that several are in flight, also when a backlog is sent.
		kgo.ProducerLinger(0),
		kgo.ProducerBatchMaxBytes(512),
		// By default it waits 20 s for a box that has fallen silent.
		kgo.ProduceRequestTimeout(4*time.Second),
		kgo.RequestTimeoutOverhead(2*time.Second),
		kgo.DialTimeout(2*time.Second),
	)
	check(err)
	producing, stop := context.WithCancel(context.Background())
	go func() {
		io.Copy(io.Discard, os.Stdin)
		stop()
	}()

	counts := &progress{Sent: make([]int64, partitions), Acknowledged: make([]int64, partitions)}
	for producing.Err() == nil {
		for range 10 {
			for partition, number := range counts.Sent {
				record := &kgo.Record{Partition: int32(partition), Value: strconv.AppendInt(nil, number, 10)}
				client.Produce(context.Background(), record, counts.onDelivery)
				counts.Sent[partition]++
			}
			time.Sleep(10 * time.Millisecond)
		}
		counts.report()
	}
	check(client.Flush(context.Background()))
	counts.report()
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
