// Package s3 fetches one key of an S3 bucket, or all the keys under a prefix.
package s3

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"channeld.io/channeld/internal/source/fetch"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"channeld.io/channeld/internal/base/parallel"
	"channeld.io/channeld/internal/source/filetree"
	"channeld.io/channeld/pkg/manifest"
)

const (
	keysAtOnce = 32
	// prefixAttempts is how many times one fetch reads a prefix that keeps changing.
	prefixAttempts = 3
)

var errUploading = errors.New("it keeps changing while it is read: is an upload under way?")

// Fetcher fetches from any bucket, with the credentials that the AWS SDK finds.
type Fetcher struct{ buckets buckets }

// New returns a Fetcher for s3:// addresses.
func New(options fetch.Options) *Fetcher {
	return &Fetcher{buckets{options: options, clients: map[string]*s3.Client{}}}
}

// Fetch implements fetch.Fetcher.
func (f *Fetcher) Fetch(ctx context.Context, request fetch.Request) (snapshot *fetch.Snapshot, err error) {
	err = f.buckets.with(ctx, request.URL.Host, func(client *s3.Client) error {
		b := bucket{client, request.URL.Host}
		key, known := strings.TrimPrefix(request.URL.Path, "/"), cmp.Or(request.Known, &fetch.Snapshot{})
		if request.IsTree() {
			snapshot, err = b.prefix(ctx, key, known)
		} else {
			snapshot, err = b.key(ctx, key, known)
		}
		return err
	})
	return snapshot, err
}

type bucket struct {
	client *s3.Client
	name   string
}

func (b bucket) key(ctx context.Context, key string, known *fetch.Snapshot) (*fetch.Snapshot, error) {
	input := &s3.GetObjectInput{Bucket: &b.name, Key: &key}
	if known.ETag != "" {
		input.IfNoneMatch = &known.ETag
	}
	data, etag, err := b.get(ctx, input)
	if statusOf(err) == http.StatusNotModified {
		return known, nil
	}
	// SeaweedFS gives the same answer for a folder as for an empty file.
	if err == nil && len(data) == 0 {
		if _, err := b.list(ctx, key+"/"); err == nil {
			return nil, &types.NoSuchKey{}
		}
	}
	snapshot := fetch.FileSnapshot(data)
	snapshot.ETag = etag
	return snapshot, err
}

func (b bucket) get(ctx context.Context, input *s3.GetObjectInput) (data []byte, etag string, err error) {
	output, err := b.client.GetObject(ctx, input)
	if err != nil {
		return nil, "", err
	}
	defer output.Body.Close()
	data, err = filetree.ReadLimited(output.Body, aws.ToInt64(output.ContentLength))
	return data, aws.ToString(output.ETag), err
}

// listing holds the files under a prefix, by their names relative to the prefix.
type listing struct {
	objects  map[string]types.Object
	etags    map[string]string
	uploaded time.Time
}

// prefix returns all the files under a prefix as they were at one moment. A bucket has no revisions, so prefix
// lists the files, reads each by its ETag, and then checks that a second list is the same.
func (b bucket) prefix(ctx context.Context, prefix string, known *fetch.Snapshot) (*fetch.Snapshot, error) {
	before, err := b.list(ctx, prefix)
	if err != nil || maps.Equal(before.etags, known.ETags) {
		return known, err
	}
	for range prefixAttempts {
		snapshot, err := b.read(ctx, before, known)
		changed := statusOf(err) == http.StatusPreconditionFailed || statusOf(err) == http.StatusNotFound
		if err != nil && !changed {
			return nil, err
		}
		after, err := b.list(ctx, prefix)
		if err != nil || !changed && maps.Equal(before.etags, after.etags) {
			return snapshot, err
		}
		before = after
	}
	return nil, errUploading
}

func (b bucket) list(ctx context.Context, prefix string) (listing, error) {
	l, size := listing{objects: map[string]types.Object{}, etags: map[string]string{}}, int64(0)
	input := &s3.ListObjectsV2Input{Bucket: &b.name, Prefix: &prefix}
	for pages := s3.NewListObjectsV2Paginator(b.client, input); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return l, err
		}
		for _, object := range page.Contents {
			name := strings.TrimPrefix(aws.ToString(object.Key), prefix)
			// A web console creates such a key to show an empty folder.
			if name == "" || strings.HasSuffix(name, "/") {
				continue
			}
			l.objects[name], l.etags[name] = object, aws.ToString(object.ETag)
			if modified := aws.ToTime(object.LastModified); modified.After(l.uploaded) {
				l.uploaded = modified
			}
			if !isTooLarge(object) {
				size += aws.ToInt64(object.Size)
			}
		}
		switch {
		case size > filetree.MaxSourceSize:
			return l, filetree.ErrSourceTooLarge
		case len(l.objects) > filetree.MaxEntries:
			return l, filetree.ErrTooManyEntries
		}
	}
	if len(l.objects) == 0 {
		return l, errors.New("the bucket has nothing under this prefix")
	}
	return l, nil
}

func isTooLarge(object types.Object) bool { return aws.ToInt64(object.Size) > manifest.MaxFileSize }

// read downloads only the files whose ETag differs from the known snapshot.
func (b bucket) read(ctx context.Context, l listing, known *fetch.Snapshot) (*fetch.Snapshot, error) {
	kept := map[string]filetree.Entry{}
	if known.Tree != nil {
		for _, entry := range known.Tree.Entries() {
			kept[entry.Name] = entry
		}
	}
	names := slices.Sorted(maps.Keys(l.objects))
	entries, errs := parallel.Try(names, keysAtOnce, func(name string) (filetree.Entry, error) {
		object := l.objects[name]
		switch {
		case known.ETags[name] == l.etags[name]:
			return kept[name], nil
		case isTooLarge(object):
			return filetree.Entry{Name: name, Fault: filetree.ErrFileTooLarge.Error()}, nil
		}
		data, _, err := b.get(ctx, &s3.GetObjectInput{Bucket: &b.name, Key: object.Key, IfMatch: object.ETag})
		return filetree.Entry{Name: name, Data: data}, err
	})
	if err := cmp.Or(errs...); err != nil {
		return nil, err
	}
	snapshot, err := fetch.TreeSnapshot(entries, manifest.Hash(fmt.Sprint(l.etags)))
	snapshot.ETags, snapshot.Uploaded = l.etags, l.uploaded
	return snapshot, err
}
