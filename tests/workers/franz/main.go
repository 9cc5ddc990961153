package main

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

func must(err error) {
	if err != nil {
		panic(err)
	}
}

func main() {
	mode, servers, group, topic := os.Args[1], os.Args[2], os.Args[3], os.Args[4]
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
