package gcs

import (
	"context"
	"fmt"
	"os"
	"sync"
	"time"

	"cloud.google.com/go/pubsub/v2"
	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/allowlistsync/allowlistsync/internal/store"
)

const (
	maxResubscribeDelay = time.Minute
	// healthyStream is how long a stream must last for its end to be routine.
	healthyStream = 10 * time.Second
)

// Subscribe calls changed for each object named in a Cloud Storage notification
// on a Pub/Sub subscription, until ctx ends. It reports failures to failed,
// a lasting one about once a minute, and never gives up.
func Subscribe(ctx context.Context, subscription string, changed func(bucket, name string), failed func(error)) {
	for delay := time.Second; ; delay = min(2*delay, maxResubscribeDelay) {
		err := receive(ctx, subscription, changed, failed)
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

func receive(ctx context.Context, subscription string, changed func(bucket, name string), failed func(error)) error {
	settings := []option.ClientOption{option.WithGRPCDialOption(grpc.WithChainStreamInterceptor((&outages{failed: failed}).intercept))}
	if os.Getenv("PUBSUB_EMULATOR_HOST") == "" {
		credentials := &defaultCredentials{scope: pubsub.ScopePubSub}
		// The library would take missing credentials for an outage, and retry in silence.
		if _, err := credentials.Token(); err != nil {
			return fmt.Errorf("%w: %w", store.ErrCredentials, err)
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

// outages reports the failures that the library retries for ever, in silence.
type outages struct {
	failed func(error)

	mu         sync.Mutex
	reportedAt time.Time
}

func (o *outages) intercept(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, open grpc.Streamer, options ...grpc.CallOption) (grpc.ClientStream, error) {
	opened := time.Now()
	return open(ctx, desc, conn, method, append(options, grpc.OnFinish(func(err error) {
		if status.Code(err) != codes.Canceled && err != nil && time.Since(opened) < healthyStream {
			o.report(err)
		}
	}))...)
}

func (o *outages) report(err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if time.Since(o.reportedAt) >= maxResubscribeDelay {
		o.reportedAt = time.Now()
		o.failed(err)
	}
}
