package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"testing"
)

func TestOnlyACancelledRequestIsLeftOutOfTheLog(t *testing.T) {
	var text strings.Builder
	log := slog.New(withoutCancellations{slog.NewTextHandler(&text, nil)}).With("channel", "addons")
	log.Error("cancelled", "err", fmt.Errorf("reading: %w", context.Canceled))
	log.Error("broken", "err", io.ErrUnexpectedEOF)
	if got := text.String(); strings.Contains(got, "cancelled") || !strings.Contains(got, "broken") {
		t.Errorf("the log is %q", got)
	}
}
