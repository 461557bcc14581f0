// Drives kafka-go, as far as reading needs. Its Reader has a record parser of its own, and fixed request versions.
package main

import (
	"context"
	"log"
	"os"

	"github.com/segmentio/kafka-go"

	. "rivulet/interop/driver"
)

type KafkaGo struct{}

func main() { Serve(KafkaGo{}) }

func (KafkaGo) Read(r Request) (records []Record) {
	reader := kafka.NewReader(kafka.ReaderConfig{
		Brokers:     []string{os.Args[1]},
		Topic:       r.Topic,
		MaxWait:     Beat,
		ErrorLogger: kafka.LoggerFunc(log.Printf),
	})
	defer reader.Close()
	Check(reader.SetOffset(r.Offset))
	for len(records) < r.Count {
		m := Must(reader.ReadMessage(context.Background()))
		headers := Map(m.Headers, func(h kafka.Header) Header { return Header(h) })
		records = append(records, Record{
			Offset: m.Offset, Timestamp: m.Time.UnixMilli(), Key: m.Key, Value: m.Value, Headers: headers,
		})
	}
	return records
}
