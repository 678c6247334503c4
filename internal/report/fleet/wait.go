package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"channeld.io/channeld/internal/base/parallel"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/internal/report/status"
)

// retryEvery is how often Wait asks a cluster again that has given no status.
const retryEvery = time.Second

// Wait returns when every cluster has reached the goal, when some cluster can no longer reach it, or when the
// timeout ends. It calls done for each cluster that reaches the goal.
func Wait(
	ctx context.Context, clusters []Cluster, query Query, goal status.Goal, timeout time.Duration, done func(),
) (Fleet, error) {
	waiting, stop := context.WithCancel(ctx)
	defer stop()
	rows, errs := parallel.Try(clusters, len(clusters), func(c Cluster) ([]Row, error) {
		row, err := c.wait(waiting, query, goal, time.Now().Add(timeout))
		switch {
		case err == nil:
			done()
			return []Row{row}, nil
		case waiting.Err() != nil && ctx.Err() == nil:
			return c.Read(ctx, query), nil // Another cluster has failed.
		case status.IsFinal(err) || errors.Is(err, errSeveral):
			stop()
		}
		row.Message = cmp.Or(row.Message, err.Error())
		return []Row{row}, fmt.Errorf("%s: %w", c.Context, err)
	})
	return Of(rows...), errors.Join(errs...)
}

var errSeveral = errors.New("it has several channels: pass --channel")

func (c Cluster) wait(ctx context.Context, query Query, goal status.Goal, deadline time.Time) (Row, error) {
	rows := c.Read(ctx, query)
	for rows[0].Status == nil {
		if time.Until(deadline) < retryEvery {
			return rows[0], fmt.Errorf("timed out: it is %s", rows[0].Trouble)
		}
		select {
		case <-ctx.Done():
			return rows[0], ctx.Err()
		case <-time.After(retryEvery):
		}
		rows = c.Read(ctx, query)
	}
	row := rows[0]
	if len(rows) > 1 {
		return row, errSeveral
	}
	connection, _ := c.Connect() // Connect has already succeeded, or there would be no status.
	store := &record.Store{Connection: connection, Namespace: query.StateNamespace, Channel: row.Channel}
	last, err := status.Wait(ctx, store, goal, max(time.Until(deadline), query.Timeout), func(*status.Status) {})
	row.Status = cmp.Or(last, row.Status)
	return row, err
}
