// For each way to connect on standard input, franz-go writes a record and prints what it reads back, or the error.
package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	. "rivulet/interop/driver"
)

type Mode struct{ Address, Ca, Keystore, Mechanism, User, Password string }

func main() {
	var modes []Mode
	if err := json.NewDecoder(os.Stdin).Decode(&modes); err != nil {
		panic(err)
	}
	for _, mode := range modes {
		fmt.Println(roundTrip(os.Args[1], mode))
	}
}

func roundTrip(topic string, mode Mode) any {
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	client := Must(kgo.NewClient(options(mode)...))
	defer client.Close()
	if err := client.Ping(ctx); err != nil {
		return err
	}
	record, err := client.ProduceSync(ctx, &kgo.Record{Topic: topic, Value: []byte("hello")}).First()
	if err != nil {
		return err
	}
	client.AddConsumePartitions(map[string]map[int32]kgo.Offset{topic: {0: kgo.NewOffset().At(record.Offset)}})
	fetches := client.PollFetches(ctx)
	if err := fetches.Err(); err != nil {
		return err
	}
	return string(fetches.Records()[0].Value)
}

func options(mode Mode) []kgo.Opt {
	options := []kgo.Opt{kgo.SeedBrokers(mode.Address), kgo.AllowAutoTopicCreation(), kgo.MetadataMinAge(10 * time.Millisecond)}
	if mode.Ca != "" {
		config := &tls.Config{RootCAs: x509.NewCertPool()}
		config.RootCAs.AppendCertsFromPEM(Must(os.ReadFile(mode.Ca)))
		if mode.Keystore != "" {
			config.Certificates = []tls.Certificate{Must(tls.LoadX509KeyPair(mode.Keystore, mode.Keystore))}
		}
		options = append(options, kgo.DialTLSConfig(config))
	}
	if mode.Mechanism != "" {
		login := scram.Auth{User: mode.User, Pass: mode.Password}
		options = append(options, kgo.SASL(map[string]sasl.Mechanism{
			"PLAIN":         plain.Auth{User: mode.User, Pass: mode.Password}.AsMechanism(),
			"SCRAM-SHA-256": login.AsSha256Mechanism(),
			"SCRAM-SHA-512": login.AsSha512Mechanism(),
		}[mode.Mechanism]))
	}
	return options
}
