// A light client: franz-go on its defaults, but for compression and a buffer as large as the Java client's.
//
//	franz SERVERS TOPIC produce SECONDS RECORD_BYTES none|lz4
//	franz SERVERS TOPIC transact SECONDS RECORD_BYTES none|lz4 PRODUCERS RECORDS_IN_EACH
//	franz SERVERS TOPIC consume RECORDS
//	franz SERVERS TOPIC share RECORDS GROUP WORKERS
//
// It prints the count of records and the seconds that they took. With SMALL_REQUESTS set, batches and fetches hold 4 KB.
// BATCH_BYTES limits only the batches. With TLS_CA set, it speaks TLS and trusts that PEM text.
package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log"
	"math/rand"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	bufferBytes = 32 << 20
	smallBytes  = 4 << 10
)

var codecs = map[string]kgo.CompressionCodec{"none": kgo.NoCompression(), "lz4": kgo.Lz4Compression()}

func main() {
	options, topic := []kgo.Opt{kgo.SeedBrokers(strings.Split(os.Args[1], ",")...)}, os.Args[2]
	amount, bufferedBytes := must(strconv.ParseFloat(os.Args[4], 64)), bufferBytes
	if os.Getenv("SMALL_REQUESTS") != "" {
		options = append(options, kgo.ProducerBatchMaxBytes(smallBytes), kgo.FetchMaxPartitionBytes(smallBytes))
		bufferedBytes = 64 * smallBytes
	}
	if batchBytes := os.Getenv("BATCH_BYTES"); batchBytes != "" {
		options = append(options, kgo.ProducerBatchMaxBytes(int32(must(strconv.Atoi(batchBytes)))))
	}
	if authority := os.Getenv("TLS_CA"); authority != "" {
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM([]byte(authority))
		options = append(options, kgo.DialTLSConfig(&tls.Config{RootCAs: roots}))
	}
	if os.Args[3] == "share" {
		share(options, topic, int(amount), os.Args[5], must(strconv.Atoi(os.Args[6])))
		return
	}
	if os.Args[3] == "consume" {
		options = append(options, kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
		consume(must(kgo.NewClient(options...)), int(amount))
		return
	}
	duration, recordBytes := time.Duration(amount*float64(time.Second)), must(strconv.Atoi(os.Args[5]))
	options = append(options, kgo.DefaultProduceTopic(topic), kgo.ProducerBatchCompression(codecs[os.Args[6]]),
		kgo.MaxBufferedRecords(bufferedBytes/recordBytes))
	if os.Args[3] == "transact" {
		transact(options, topic, duration, recordBytes, must(strconv.Atoi(os.Args[7])), must(strconv.Atoi(os.Args[8])))
		return
	}
	produce(must(kgo.NewClient(options...)), duration, recordBytes)
}

// Each producer commits one transaction after another, and deals the records of each out over the partitions.
func transact(options []kgo.Opt, topic string, duration time.Duration, recordBytes, producers, recordsInEach int) {
	ctx, value := context.Background(), readings(recordBytes)[:recordBytes]
	clients := make([]*kgo.Client, producers)
	for index := range clients {
		clients[index] = must(kgo.NewClient(append(options, kgo.TransactionalID(fmt.Sprint(topic, "-", index)),
			kgo.RecordPartitioner(kgo.RoundRobinPartitioner()), kgo.ProducerLinger(0))...))
		// Finding the coordinator is not timed.
		_, _, err := clients[index].ProducerID(ctx)
		must(0, err)
	}
	var count atomic.Int64
	var running sync.WaitGroup
	start := time.Now()
	for _, client := range clients {
		running.Go(func() {
			for time.Since(start) < duration {
				records := make([]*kgo.Record, recordsInEach)
				for index := range records {
					records[index] = kgo.SliceRecord(value)
				}
				must(0, client.BeginTransaction())
				must(0, client.ProduceSync(ctx, records...).FirstErr())
				must(0, client.EndTransaction(ctx, kgo.TryCommit))
				count.Add(int64(recordsInEach))
			}
		})
	}
	running.Wait()
	fmt.Println(count.Load(), time.Since(start).Seconds())
}

func produce(client *kgo.Client, duration time.Duration, recordBytes int) {
	ctx, text := context.Background(), readings(bufferBytes)
	check := func(_ *kgo.Record, err error) { must(0, err) }
	// Connecting is not timed.
	check(client.ProduceSync(ctx, kgo.SliceRecord(text[:recordBytes])).First())
	start, count := time.Now(), 1
	for ; count%1024 != 0 || time.Since(start) < duration; count++ {
		at := count * recordBytes % (len(text) - recordBytes)
		client.Produce(ctx, kgo.SliceRecord(text[at:at+recordBytes]), check)
	}
	must(0, client.Flush(ctx))
	fmt.Println(count, time.Since(start).Seconds())
}

func consume(client *kgo.Client, expected int) {
	must(0, client.Ping(context.Background()))
	start, count := time.Now(), 0
	for count < expected {
		fetches := client.PollFetches(context.Background())
		must(0, fetches.Err())
		count += fetches.NumRecords()
	}
	fmt.Println(count, time.Since(start).Seconds())
}

// Text that compresses about as well as real JSON.
func readings(length int) (text []byte) {
	for random := rand.New(rand.NewSource(1)); len(text) < length; {
		text = fmt.Appendf(text, `{"sensor":"door-%d","at":%d,"value":%.3f}`, random.Intn(100), len(text), random.Float64())
	}
	return text
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
