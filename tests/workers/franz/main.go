package main

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

func must(err error) {
	if err != nil {
		panic(err)
	}
}

func share(servers, group, topic string) {
	var failed atomic.Bool
	client, err := kgo.NewClient(
		kgo.SeedBrokers(strings.Split(servers, ",")...), kgo.ShareGroup(group), kgo.ConsumeTopics(topic),
		kgo.ShareMaxRecords(20), kgo.MetadataMinAge(100*time.Millisecond), kgo.FetchMaxWait(200*time.Millisecond),
		kgo.ShareAckCallback(func(_ *kgo.Client, results kgo.ShareAckResults) {
			if !results.Ok() {
				failed.Store(true)
			}
		}),
	)
	must(err)
	for {
		records := client.PollFetches(context.Background()).Records()
		failed.Store(false)
		for _, record := range records {
			fmt.Println("saw", string(record.Value))
			record.Ack(kgo.AckAccept)
		}
		if client.FlushAcks(context.Background()) == nil && !failed.Load() {
			for _, record := range records {
				fmt.Println("done", string(record.Value))
			}
		}
	}
}

func main() {
	mode, servers, group, topic := os.Args[1], os.Args[2], os.Args[3], os.Args[4]
	if mode == "share" {
		share(servers, group, topic)
	}
	ctx, owned := context.Background(), map[int32]bool{}
	report := func(gained bool) func(context.Context, *kgo.Client, map[string][]int32) {
		return func(_ context.Context, _ *kgo.Client, changed map[string][]int32) {
			for _, partition := range changed[topic] {
				if owned[partition] = true; !gained {
					delete(owned, partition)
				}
			}
			fmt.Println("owns", strings.Trim(fmt.Sprint(slices.Sorted(maps.Keys(owned))), "[]"))
		}
	}
	options := []kgo.Opt{
		kgo.SeedBrokers(strings.Split(servers, ",")...), kgo.ConsumerGroup(group),
		kgo.ConsumeTopics(topic), kgo.DisableAutoCommit(), kgo.DefaultProduceTopic(topic + "-out"),
		kgo.SessionTimeout(2 * time.Second), kgo.HeartbeatInterval(200 * time.Millisecond),
		kgo.MetadataMinAge(100 * time.Millisecond), kgo.FetchMaxWait(200 * time.Millisecond),
		kgo.OnPartitionsAssigned(report(true)), kgo.OnPartitionsRevoked(report(false)),
		kgo.OnPartitionsLost(report(false)),
	}
	done := func(records []*kgo.Record) {
		for _, record := range records {
			fmt.Println("done", string(record.Value))
		}
	}

	if mode == "member" {
		client, err := kgo.NewClient(options...)
		must(err)
		for {
			records := client.PollRecords(ctx, 20).Records()
			if client.CommitRecords(ctx, records...) == nil {
				done(records)
			}
		}
	}
	session, err := kgo.NewGroupTransactSession(append(options, kgo.TransactionalID(group))...)
	must(err)
	for {
		// Here an abort also rewinds the consumer, so it comes before the poll.
		must(session.Begin())
		must(session.ProduceSync(ctx, kgo.StringRecord("aborted")).FirstErr())
		_, err := session.End(ctx, kgo.TryAbort)
		must(err)
		records := session.PollRecords(ctx, 20).Records()
		must(session.Begin())
		var copies []*kgo.Record
		for _, record := range records {
			copies = append(copies, kgo.SliceRecord(record.Value))
		}
		must(session.ProduceSync(ctx, copies...).FirstErr())
		committed, err := session.End(ctx, kgo.TryCommit)
		must(err)
		if committed {
			done(records)
		}
	}
}
