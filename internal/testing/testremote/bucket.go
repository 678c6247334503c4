package testremote

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"

	"channeld.io/channeld/internal/testing/testcluster"
)

// BucketName is the name of every Bucket.
const BucketName = "state"

// Bucket is the one bucket of an S3 server.
type Bucket struct {
	*Front
	t      testing.TB
	client *s3.Client
	// uploaded holds the files as Upload has last seen them, by key.
	uploaded map[string]string
}

// NewBucket starts a server.
func NewBucket(t testing.TB) *Bucket {
	t.Helper()
	b := &Bucket{t: t, uploaded: map[string]string{}}
	if interop {
		b.Front = seaweed(t)
	} else {
		b.Front = Serve(t, gofakes3.New(s3mem.New()).Server())
	}
	b.client = s3.New(s3.Options{
		Region:       "us-east-1",
		BaseEndpoint: aws.String("http://" + b.Host),
		UsePathStyle: true,
		Credentials:  credentials.NewStaticCredentialsProvider(User, Password, ""),
	})
	eventually(t.Context(), t, func(ctx context.Context) error {
		_, err := b.client.CreateBucket(ctx, &s3.CreateBucketInput{Bucket: aws.String(BucketName)})
		return err
	})
	return b
}

func seaweed(t testing.TB) *Front {
	t.Helper()
	identities := fmt.Appendf(nil, `{"identities": [{"name": "test",
  "credentials": [{"accessKey": %q, "secretKey": %q}], "actions": ["Admin"]}]}`, User, Password)
	port := freePort(t)
	args := []string{
		"server", "-s3", "-ip=127.0.0.1", "-dir=" + t.TempDir(), "-master.telemetry=false", "-master.volumeSizeLimitMB=64",
		"-s3.config=" + writeFile(t, "s3.json", identities),
		"-s3.port=" + port, "-s3.port.iceberg=0", "-s3.port.grpc=" + freePort(t),
	}
	for _, part := range []string{"master", "volume", "filer"} {
		args = append(args, "-"+part+".port="+freePort(t), "-"+part+".port.grpc="+freePort(t))
	}
	command := exec.CommandContext(t.Context(), program(t, testcluster.SeaweedFS), args...)
	command.Dir, command.Env = t.TempDir(), []string{"AWS_EC2_METADATA_DISABLED=true"}
	return daemon(t, port, command)
}

// Env returns the variables that make the AWS SDK use this server with static credentials, and contact no other
// server.
func (b *Bucket) Env() []string {
	return []string{
		"AWS_ENDPOINT_URL=http://" + b.Host, "AWS_ACCESS_KEY_ID=" + User, "AWS_SECRET_ACCESS_KEY=" + Password,
		"AWS_EC2_METADATA_DISABLED=true", "AWS_CONFIG_FILE=/dev/null", "AWS_SHARED_CREDENTIALS_FILE=/dev/null",
	}
}

// Upload makes a prefix equal to a directory, as aws s3 sync --delete does.
func (b *Bucket) Upload(dir, prefix string) {
	b.t.Helper()
	left := maps.Clone(b.uploaded)
	must(b.t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(filepath.Join(dir, name))
		key := prefix + name
		delete(left, key)
		if before, known := b.uploaded[key]; err == nil && (!known || before != string(data)) {
			b.uploaded[key] = string(data)
			_, err = b.client.PutObject(b.t.Context(), &s3.PutObjectInput{
				Bucket: aws.String(BucketName),
				Key:    &key,
				Body:   bytes.NewReader(data),
			})
		}
		return err
	}))
	for key := range left {
		if strings.HasPrefix(key, prefix) {
			_, err := b.client.DeleteObject(b.t.Context(), &s3.DeleteObjectInput{Bucket: aws.String(BucketName), Key: &key})
			must(b.t, err)
			delete(b.uploaded, key)
		}
	}
}
