package fetch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/logging"
)

// defaultRegion is where a bucket is looked for first. S3 then tells its real one.
const defaultRegion = "us-east-1"

// buckets makes the client of each bucket, on first use.
type buckets struct {
	web *web

	mu      sync.Mutex
	config  *aws.Config
	clients map[string]*s3.Client
}

// with calls work, again if the bucket turns out to be in another region, and words its error.
func (b *buckets) with(ctx context.Context, bucket string, work func(*s3.Client) error) error {
	client, err := b.client(ctx, bucket, "")
	if err != nil {
		return err
	}
	err = work(client)
	if reply, ok := errors.AsType[*awshttp.ResponseError](err); ok && reply.Response.Response != nil {
		if region := reply.Response.Header.Get("X-Amz-Bucket-Region"); region != "" && region != client.Options().Region {
			client, _ = b.client(ctx, bucket, region) // only the first can fail
			err = work(client)
		}
	}
	return explainS3(err)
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
	// The SDK's own client would send to any URL, and know nothing of --ca-file.
	options := b.web.options
	options.CAFile = cmp.Or(options.CAFile, os.Getenv("AWS_CA_BUNDLE"))
	transport, err := NewDirectClient(options)
	if err != nil {
		return nil, err
	}

	b.clients[bucket] = s3.NewFromConfig(*b.config, func(o *s3.Options) {
		o.Region = cmp.Or(region, o.Region, defaultRegion)
		o.HTTPClient = transport
		// Other servers than Amazon's seldom have a host name for each bucket.
		o.UsePathStyle = o.BaseEndpoint != nil
		// The daemon and sync try again by themselves.
		o.RetryMaxAttempts = 1
		o.Credentials = namedCredentials{o.Credentials}
	})
	return b.clients[bucket], nil
}

// namedCredentials gives a failure to find any words that can be shown.
type namedCredentials struct{ aws.CredentialsProvider }

var errNoAWSCredentials = errors.New("there are no AWS credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, AWS_PROFILE, or give the Pod a role")

func (c namedCredentials) Retrieve(ctx context.Context) (aws.Credentials, error) {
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

// explainS3 keeps only the code of a refusal. Its text has a request's number, and may have the key's.
func explainS3(err error) error {
	refused, isRefusal := errors.AsType[smithy.APIError](err)
	switch {
	case errors.Is(err, errNoAWSCredentials):
		return errNoAWSCredentials
	case !isRefusal:
		return err
	case refused.ErrorCode() == "NoSuchKey":
		return errors.New("the bucket has no such key: a prefix ends in /")
	}
	return fmt.Errorf("%w (%.64s)", refusal(statusOf(err)), refused.ErrorCode())
}
