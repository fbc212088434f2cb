package harness

import (
	"context"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"cloud.google.com/go/pubsub/v2/pstest"
)

const (
	topic = "projects/example/topics/allowlists"
	// Subscription is the manager's --subscription.
	Subscription = "projects/example/subscriptions/cluster"
)

// PubSub is a fake Cloud Pub/Sub.
type PubSub struct{ *pstest.Server }

// StartPubSub serves at a loopback address, with no subscription yet.
func StartPubSub(address string) *PubSub { return &PubSub{pstest.NewServerWithAddress(address)} }

// Env points a Pub/Sub client here.
func (p *PubSub) Env() []string { return []string{"PUBSUB_EMULATOR_HOST=" + p.Addr} }

// CreateSubscription makes the topic and Subscription.
func (p *PubSub) CreateSubscription(ctx context.Context) error {
	if _, err := p.GServer.CreateTopic(ctx, &pubsubpb.Topic{Name: topic}); err != nil {
		return err
	}
	_, err := p.GServer.CreateSubscription(ctx, &pubsubpb.Subscription{Name: Subscription, Topic: topic, AckDeadlineSeconds: 10})
	return err
}

// Notify publishes what Cloud Storage would for an event on an object.
func (p *PubSub) Notify(event, bucket, name string) {
	p.Publish(topic, []byte("not JSON"), map[string]string{"eventType": event, "bucketId": bucket, "objectId": name})
}

// Unacknowledged counts the messages that nobody has acknowledged.
func (p *PubSub) Unacknowledged() (n int) {
	for _, message := range p.Messages() {
		if message.Acks == 0 {
			n++
		}
	}
	return n
}
