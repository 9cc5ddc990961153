package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/IBM/sarama"
)

var mode, servers, group, topic = os.Args[1], strings.Split(os.Args[2], ","), os.Args[3], os.Args[4]

func must(err error) {
	if err != nil {
		panic(err)
	}
}

type handler struct {
	producer sarama.SyncProducer
	turn     sync.Mutex
}

func (*handler) Setup(session sarama.ConsumerGroupSession) error {
	owned := slices.Sorted(slices.Values(session.Claims()[topic]))
	fmt.Println("owns", strings.Trim(fmt.Sprint(owned), "[]"))
	return nil
}

func (*handler) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (h *handler) send(value []byte) {
	must(h.producer.BeginTxn())
	message := sarama.ProducerMessage{Topic: topic + "-out", Value: sarama.ByteEncoder(value)}
	_, _, err := h.producer.SendMessage(&message)
	must(err)
}

func (h *handler) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for record := range claim.Messages() {
		h.turn.Lock()
		if mode == "member" {
			session.MarkMessage(record, "")
			session.Commit()
		} else {
			h.send([]byte("aborted"))
			must(h.producer.AbortTxn())
			h.send(record.Value)
			must(h.producer.AddMessageToTxn(record, group, nil))
			must(h.producer.CommitTxn())
		}
		fmt.Println("done", string(record.Value))
		h.turn.Unlock()
	}
	return nil
}

func main() {
	config := sarama.NewConfig()
	config.Version = sarama.V2_8_0_0
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	config.Consumer.Offsets.AutoCommit.Enable = false
	config.Consumer.Group.Session.Timeout = 2 * time.Second
	config.Consumer.Group.Heartbeat.Interval = 200 * time.Millisecond
	config.Consumer.Group.Rebalance.Retry.Backoff = 100 * time.Millisecond
	config.Consumer.Retry.Backoff = 100 * time.Millisecond
	config.Producer.Idempotent, config.Producer.Return.Successes = true, true
	config.Producer.RequiredAcks, config.Net.MaxOpenRequests = sarama.WaitForAll, 1
	config.Producer.Transaction.ID = group

	var h handler
	var err error
	if mode == "transform" {
		h.producer, err = sarama.NewSyncProducer(servers, config)
		must(err)
	}
	consumer, err := sarama.NewConsumerGroup(servers, group, config)
	must(err)
	for {
		must(consumer.Consume(context.Background(), []string{topic}, &h))
	}
}
