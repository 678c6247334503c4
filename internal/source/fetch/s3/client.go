package s3

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"

	"channeld.io/channeld/internal/source/fetch"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/logging"
)

// defaultRegion is the first region to ask for a bucket. If the bucket is elsewhere, S3 answers with its region.
const defaultRegion = "us-east-1"

// buckets creates the client for each bucket on first use.
type buckets struct {
	options fetch.Options

	mu      sync.Mutex
	config  *aws.Config
	clients map[string]*s3.Client
}

// with calls work with the client of a bucket, and calls it again if the bucket turns out to be in another region.
// It returns an error that is safe to show.
func (b *buckets) with(ctx context.Context, bucket string, work func(*s3.Client) error) error {
	client, err := b.client(ctx, bucket, "")
	if err != nil {
		return err
	}
	err = work(client)
	if reply, ok := errors.AsType[*awshttp.ResponseError](err); ok && reply.Response.Response != nil {
		if region := reply.Response.Header.Get("X-Amz-Bucket-Region"); region != "" && region != client.Options().Region {
			// Only the first call of client can fail.
			client, _ = b.client(ctx, bucket, region)
			err = work(client)
		}
	}
	return explain(err)
}

func (b *buckets) client(ctx context.Context, bucket, region string) (*s3.Client, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if client := b.clients[bucket]; client != nil && region == "" {
		return client, nil
	}
	if b.config == nil {
		loaded, err := config.LoadDefaultConfig(ctx, config.WithLogger(logging.Nop{}))
		if err != nil {
			return nil, fmt.Errorf("the AWS configuration: %w", err)
		}
		b.config = &loaded
	}
	// The SDK's own HTTP client would allow plain http to any host, and would ignore --ca-file.
	options := b.options
	options.CAFile = cmp.Or(options.CAFile, os.Getenv("AWS_CA_BUNDLE"))
	transport, err := fetch.NewDirectClient(options)
	if err != nil {
		return nil, err
	}

	b.clients[bucket] = s3.NewFromConfig(*b.config, func(o *s3.Options) {
		o.Region = cmp.Or(region, o.Region, defaultRegion)
		o.HTTPClient = transport
		// Servers other than Amazon's rarely have a host name for each bucket.
		o.UsePathStyle = o.BaseEndpoint != nil
		// The daemon and sync try again by themselves.
		o.RetryMaxAttempts = 1
		o.Credentials = safeCredentials{o.Credentials}
	})
	return b.clients[bucket], nil
}

// safeCredentials replaces the errors of a credentials provider with errors that are safe to show.
type safeCredentials struct{ aws.CredentialsProvider }

var errNoAWSCredentials = errors.New("there are no AWS credentials: " +
	"set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, AWS_PROFILE, or give the Pod a role")

func (c safeCredentials) Retrieve(ctx context.Context) (aws.Credentials, error) {
	credentials, err := c.CredentialsProvider.Retrieve(ctx)
	if refused, ok := errors.AsType[smithy.APIError](err); ok {
		return credentials, fmt.Errorf("AWS has refused to hand out credentials: %s", refused.ErrorCode())
	} else if err != nil {
		return credentials, errNoAWSCredentials
	}
	return credentials, nil
}

func statusOf(err error) int {
	if reply, ok := errors.AsType[*awshttp.ResponseError](err); ok && reply.Response.Response != nil {
		return reply.HTTPStatusCode()
	}
	return 0
}

// explain keeps only the code of a refusal. The full text has a request ID, which differs each time, and may have
// the ID of the access key.
func explain(err error) error {
	refused, isRefusal := errors.AsType[smithy.APIError](err)
	switch {
	case errors.Is(err, errNoAWSCredentials):
		return errNoAWSCredentials
	case !isRefusal:
		return err
	case refused.ErrorCode() == "NoSuchKey":
		return errors.New("the bucket has no such key: a prefix ends in /")
	}
	return fmt.Errorf("%w (%.64s)", fetch.Refusal(statusOf(err)), refused.ErrorCode())
}
