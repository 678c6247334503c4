package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"k8s.io/klog/v2"

	"channeld.io/channeld/internal/base/printable"
)

// maxVerbosity is below the levels at which client-go logs request bodies, which may hold Secrets.
const maxVerbosity = 6

// stderr is the process's real standard error. captureStderr and muteKustomize replace os.Stderr.
var stderr = os.Stderr

// complain writes one line to stderr, in the format of the log.
var complain = func(topic, text string) { fmt.Fprintln(stderr, topic+":", printable.Line(text)) }

func startLog(format string, verbosity int) error {
	options := &slog.HandlerOptions{Level: slog.Level(-min(max(verbosity, 0), maxVerbosity))}
	switch format {
	case "text":
		klog.SetSlogLogger(slog.New(withoutCancellations{slog.NewTextHandler(stderr, options)}))
		return nil
	case "json":
		// slog's JSON leaves DEL and the C1 controls as they are, and terminals act on them.
		options.ReplaceAttr = func(_ []string, attr slog.Attr) slog.Attr {
			if _, isError := attr.Value.Any().(error); isError || attr.Value.Kind() == slog.KindString {
				attr.Value = slog.StringValue(printable.Line(attr.Value.String()))
			}
			return attr
		}
		log := slog.New(withoutCancellations{slog.NewJSONHandler(stderr, options)})
		klog.SetSlogLogger(log)
		complain = func(topic, text string) { log.Warn(text, "topic", topic) }
		return captureStderr(log)
	}
	return fmt.Errorf("--log-format %q: use text or json", format)
}

// withoutCancellations drops the errors that only say that channeld has cancelled a request. client-go logs such an
// error if SIGTERM comes while it reads a reply.
type withoutCancellations struct{ slog.Handler }

func (h withoutCancellations) Handle(ctx context.Context, entry slog.Record) error {
	for attr := range entry.Attrs {
		if err, isError := attr.Value.Any().(error); isError && errors.Is(err, context.Canceled) {
			return nil
		}
	}
	return h.Handler.Handle(ctx, entry)
}

func (h withoutCancellations) WithAttrs(attrs []slog.Attr) slog.Handler {
	return withoutCancellations{h.Handler.WithAttrs(attrs)}
}

// captureStderr logs what kustomize and credential plugins print by themselves.
func captureStderr(log *slog.Logger) error {
	printed, writer, err := os.Pipe()
	if err != nil {
		return err
	}
	os.Stderr = writer
	go func() {
		for lines := bufio.NewReader(printed); ; {
			line, err := lines.ReadString('\n')
			if err != nil {
				return
			}
			log.Info(strings.TrimSpace(line))
		}
	}()
	return nil
}

// muteKustomize drops the warnings that kustomize prints, because they name no file. The channel has a notice for
// each of them. Call muteKustomize after connecting: by then a credential plugin has taken the stream that it
// prompts on.
func muteKustomize() { os.Stderr = nil }
