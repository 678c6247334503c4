package record

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/klog/v2"

	"channeld.io/channeld/internal/live"
)

// commandAttempts is the number of failed requests for the Lease after which a Command gives up.
const commandAttempts = 3

// lock is the Lease as the leader elector sees it. The lock observes the elector's requests to learn two things that
// the elector does not report: who holds the Lease, and why the Lease cannot be acquired.
type lock struct {
	resourcelock.LeaseLock
	role  Role
	abort context.CancelCauseFunc
	log   klog.Logger

	other    *resourcelock.LeaderElectionRecord
	failures int
	// attempted is set once a write from this process may have reached the server.
	attempted bool
	renewed   time.Time
	// expiry stops the work if the Lease is not renewed in time. If the process was paused for longer than that, the
	// timer fires as soon as the process runs again.
	expiry *time.Timer
}

func (l *lock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	held, raw, err := l.LeaseLock.Get(ctx)
	switch {
	case apierrors.IsNotFound(err):
	case err != nil:
		l.fail(ctx, err)
	case held.HolderIdentity == "" || held.HolderIdentity == l.Identity():
	case l.expiry != nil:
		l.abort(ErrLeaseLost)
	case l.other == nil || l.other.HolderIdentity != held.HolderIdentity:
		l.log.Info("Waiting for the Lease", "holder", held.HolderIdentity)
		l.other = held
	case l.role == Command && isDaemon(held.HolderIdentity) && !held.RenewTime.Equal(&l.other.RenewTime):
		l.abort(&BusyError{held.HolderIdentity})
	}
	return held, raw, err
}

func (l *lock) Create(ctx context.Context, held resourcelock.LeaderElectionRecord) error {
	return l.write(ctx, held, l.LeaseLock.Create)
}

func (l *lock) Update(ctx context.Context, held resourcelock.LeaderElectionRecord) error {
	if time.Since(l.renewed) < retryPeriod/2 {
		return nil // The elector renews straight after it acquires the Lease, which is a needless write.
	}
	return l.write(ctx, held, l.LeaseLock.Update)
}

func (l *lock) write(
	ctx context.Context,
	held resourcelock.LeaderElectionRecord,
	send func(context.Context, resourcelock.LeaderElectionRecord) error,
) error {
	began := time.Now()
	l.attempted = true
	if err := send(ctx, held); err != nil {
		if !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) {
			l.fail(ctx, err)
		}
		return err
	}
	if l.expiry != nil {
		l.expiry.Stop()
	}
	l.renewed, l.failures = began, 0
	l.expiry = time.AfterFunc(renewDeadline-time.Since(began), func() { l.abort(ErrLeaseLost) })
	return nil
}

func (l *lock) fail(ctx context.Context, err error) {
	if ctx.Err() != nil {
		return
	}
	l.failures++
	hopeless := l.failures >= commandAttempts || !live.Transient(err) || apierrors.IsNotFound(err)
	if l.role == Command && l.expiry == nil && hopeless {
		l.abort(fmt.Errorf("taking the Lease %s: %w", l.Describe(), err))
	} else if l.failures == 1 {
		l.log.Error(err, "Cannot read or write the Lease; nothing is applied without it", "lease", l.Describe())
	}
}

// release gives the Lease up if this process holds it. If that fails, the Lease expires by itself.
func (l *lock) release(ctx context.Context) {
	if l.expiry != nil {
		l.expiry.Stop()
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), releaseLimit)
	defer cancel()
	free := resourcelock.LeaderElectionRecord{LeaseDurationSeconds: 1, RenewTime: metav1.Now(), AcquireTime: metav1.Now()}
	// Just after a renewal nobody else can hold the Lease, so there is no need to read it first.
	if !l.attempted || l.failures == 0 && time.Since(l.renewed) < retryPeriod && l.LeaseLock.Update(ctx, free) == nil {
		return
	}
	for range commandAttempts {
		held, _, err := l.LeaseLock.Get(ctx)
		if apierrors.IsNotFound(err) {
			return
		}
		if err == nil && (held.HolderIdentity != l.Identity() || l.LeaseLock.Update(ctx, free) == nil) {
			return
		}
	}
}
