package main

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// The time runs from the first delivery, which leaves out joining, until the last acceptance is confirmed.
func share(options []kgo.Opt, topic string, expected int, group string, workers int) {
	startFromEarliest(must(kgo.NewClient(options...)), group)
	options = append(options, kgo.ConsumeTopics(topic), kgo.ShareGroup(group), kgo.FetchMaxWait(100*time.Millisecond),
		kgo.ShareAckCallback(func(_ *kgo.Client, results kgo.ShareAckResults) {
			for _, result := range results {
				must(0, result.Err)
			}
		}))
	ctx, finish := context.WithCancel(context.Background())
	defer finish()
	start := sync.OnceValue(time.Now)
	var count atomic.Int64
	var running sync.WaitGroup
	for range workers {
		client := must(kgo.NewClient(options...))
		running.Go(func() {
			// Each poll accepts the records of the one before.
			for ctx.Err() == nil {
				if polled := client.PollFetches(ctx).NumRecords(); polled > 0 {
					start()
					if count.Add(int64(polled)) >= int64(expected) {
						finish()
					}
				}
			}
			client.MarkAcks(kgo.AckAccept)
			must(0, client.FlushAcks(context.Background()))
		})
	}
	running.Wait()
	fmt.Println(count.Load(), time.Since(start()).Seconds())
}

func startFromEarliest(client *kgo.Client, group string) {
	request := kmsg.NewPtrIncrementalAlterConfigsRequest()
	request.Resources = []kmsg.IncrementalAlterConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeGroupConfig,
		ResourceName: group,
		Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{
			{Name: "share.auto.offset.reset", Value: kmsg.StringPtr("earliest")},
			// Kafka assigns a new topic only at a later heartbeat.
			{Name: "share.heartbeat.interval.ms", Value: kmsg.StringPtr("500")},
		},
	}}
	must(0, kerr.ErrorForCode(must(request.RequestWith(context.Background(), client)).Resources[0].ErrorCode))
	// Every broker must have heard of it before the group starts.
	time.Sleep(500 * time.Millisecond)
}
