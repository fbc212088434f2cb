package gcs

import (
	"context"
	"os"
	"time"

	"cloud.google.com/go/pubsub/v2"
	"google.golang.org/api/option"
)

const maxResubscribeDelay = time.Minute

// Subscribe calls changed for each object named in a Cloud Storage notification
// on a Pub/Sub subscription, until ctx ends. It reports each failure to failed
// and subscribes again.
func Subscribe(ctx context.Context, subscription string, changed func(bucket, name string), failed func(error)) {
	for delay := time.Second; ; delay = min(2*delay, maxResubscribeDelay) {
		err := receive(ctx, subscription, changed)
		if ctx.Err() != nil {
			return
		}
		failed(err)
		select {
		case <-ctx.Done():
			return
		case <-time.After(delay):
		}
	}
}

func receive(ctx context.Context, subscription string, changed func(bucket, name string)) error {
	var settings []option.ClientOption
	if os.Getenv("PUBSUB_EMULATOR_HOST") == "" {
		credentials := &defaultCredentials{scope: pubsub.ScopePubSub}
		// The library would take missing credentials for an outage, and retry in silence.
		if _, err := credentials.Token(); err != nil {
			return classify(err, nil)
		}
		settings = append(settings, option.WithTokenSource(credentials), option.WithGRPCConnectionPool(1))
	}
	// A full subscription name holds its project, so the client's own is never used.
	client, err := pubsub.NewClient(ctx, "-", settings...)
	if err != nil {
		return err
	}
	defer client.Close()
	subscriber := client.Subscriber(subscription)
	// A lost message is harmless, so nothing is worth waiting for at shutdown.
	subscriber.ReceiveSettings.ShutdownOptions = &pubsub.ShutdownOptions{Timeout: time.Second, Behavior: pubsub.ShutdownBehaviorNackImmediately}
	return subscriber.Receive(ctx, func(_ context.Context, message *pubsub.Message) {
		changed(message.Attributes["bucketId"], message.Attributes["objectId"])
		message.Ack()
	})
}
