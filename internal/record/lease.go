package record

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/klog/v2"

	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/pkg/manifest"
)

// A standby polls every 1.5 to 3.3 s, so it takes over at most
// 3.3 + 12 + 3.3 s after a kill. The holder stops writing after 8 s.
const (
	leaseDuration = 12 * time.Second
	renewDeadline = 8 * time.Second
	retryPeriod   = 1500 * time.Millisecond
	releaseLimit  = 3 * time.Second
)

// Role is the kind of process that holds a Lease.
type Role string

// The roles. A Daemon waits for the Lease without a limit. A Command waits for another command or for a holder that
// has died, but gives up if a live daemon holds the Lease.
const (
	Daemon  Role = "daemon"
	Command Role = "command"
)

// ErrLeaseLost ends the work of a holder that could not renew in time.
var ErrLeaseLost = errors.New("the Lease could not be renewed, so another may be writing")

// BusyError tells a Command that a live daemon holds the Lease.
type BusyError struct{ Holder string }

func (e *BusyError) Error() string { return e.Holder + " is running this channel" }

func isDaemon(holder string) bool { return strings.HasPrefix(holder, string(Daemon)+" ") }

// Lease is a channel's Lease. Only its holder may write to the cluster.
type Lease struct {
	connection         *live.Connection
	namespace, channel string
}

// Lease returns the Lease of the store's channel. It has the record's name.
func (s *Store) Lease() Lease { return Lease{s.Connection, s.Namespace, s.Channel} }

func (l Lease) name() string { return namePrefix + l.channel }

// Hold runs work while it holds the Lease, and releases the Lease
// afterwards. work's context ends when the Lease is lost.
func (l Lease) Hold(ctx context.Context, role Role, work func(context.Context) error) error {
	host, _ := os.Hostname() // The name is only for people to read, so it may be empty.
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	held := &lock{role: role, abort: abort, log: klog.FromContext(ctx), LeaseLock: resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: l.namespace, Name: l.name()},
		Labels:     map[string]string{manifest.RecordLabel: l.channel},
		Client:     l.connection.Leases,
		LockConfig: resourcelock.ResourceLockConfig{Identity: fmt.Sprintf("%s %s_%s", role, host, rand.String(8))},
	}}
	leading, finished := make(chan struct{}), make(chan struct{})
	// ReleaseOnCancel is not used: it tries to release before it stops the work.
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: held, LeaseDuration: leaseDuration, RenewDeadline: renewDeadline, RetryPeriod: retryPeriod,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(context.Context) { close(leading) },
			OnStoppedLeading: func() { abort(ErrLeaseLost); close(finished) },
		},
	})
	if err != nil {
		return err
	}
	go elector.Run(klog.NewContext(ctx, klog.Logger{}))
	select {
	case <-leading:
		err = work(ctx)
	case <-ctx.Done():
	}
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	abort(nil)
	<-finished
	held.release(ctx)
	return err
}

// Holder returns the daemon that holds the Lease, or "" if none has renewed it lately.
func (l Lease) Holder(ctx context.Context) (string, error) {
	lease, err := l.connection.Leases.Leases(l.namespace).Get(ctx, l.name(), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return "", nil
	} else if err != nil {
		return "", fmt.Errorf("reading the Lease: %w", err)
	}
	held := resourcelock.LeaseSpecToLeaderElectionRecord(&lease.Spec)
	if !isDaemon(held.HolderIdentity) || time.Since(held.RenewTime.Time) > leaseDuration {
		return "", nil
	}
	return held.HolderIdentity, nil
}

// Delete removes the Lease, unless somebody holds it.
func (l Lease) Delete(ctx context.Context) error {
	leases := l.connection.Leases.Leases(l.namespace)
	lease, err := leases.Get(ctx, l.name(), metav1.GetOptions{})
	if err == nil {
		if holder := resourcelock.LeaseSpecToLeaderElectionRecord(&lease.Spec).HolderIdentity; holder != "" {
			return &BusyError{holder}
		}
		unchanged := &metav1.Preconditions{ResourceVersion: &lease.ResourceVersion}
		err = leases.Delete(ctx, lease.Name, metav1.DeleteOptions{Preconditions: unchanged})
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("deleting the Lease: %w", err)
	}
	return nil
}
