package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"channeld.io/channeld/internal/testing/testcluster"
)

// scene is one step of the story.
type scene struct {
	title string
	act   func() error
	// until is what the daemon logs last.
	until string
	proof func() error
}

const dns = `apiVersion: v1
kind: ConfigMap
metadata:
  name: dns
  namespace: demo
  annotations: {channeld.io/rollback-after: 4s}
data: {%s}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: dns, namespace: demo}
spec:
  selector: {matchLabels: {app: dns}}
  template:
    metadata: {labels: {app: dns}}
    spec:
      containers: [{name: dns, image: ` + testcluster.ReadsConfig + `}]
      volumes: [{name: config, configMap: {name: dns}}]
`

func (s *show) story(ctx context.Context) []scene {
	run := func(program string, args ...string) func() error {
		return func() error { return s.run(ctx, program, args...) }
	}
	publishDNS := func(config string) func() error {
		return func() error {
			return os.WriteFile(filepath.Join(s.dir, "dns.yaml"), fmt.Appendf(nil, dns, config), 0o600)
		}
	}
	greeting := run(s.kubectl, "-n", "demo", "get", "configmap", "greeter", "-o", "jsonpath={.data}{'\\n'}")
	hangUp := func() error { return s.daemon.Process.Signal(syscall.SIGHUP) }
	dnsReturns := func() error {
		available := run(s.kubectl, "-n", "demo", "wait", "deployment/dns", "--for=condition=Available")
		return errors.Join(available(), s.run(ctx, s.channeld, "status", "dns"))
	}
	return []scene{
		{"channeld applies a folder of three addons.", s.start, "5 created", nil},
		{"A manifest is edited: hello becomes bonjour.", s.edit, "1 updated", greeting},
		{
			"Somebody changes the live object by hand, and the drift is repaired.",
			run(s.kubectl, "-n", "demo", "patch", "configmap", "greeter", "-p", `{"data":{"greeting":"oops"}}`),
			"1 repaired", greeting,
		},
		{
			"reports.yaml is removed. Its account is pruned after the delay; its claim may hold data, and stays.",
			func() error { return os.Remove(filepath.Join(s.dir, "reports.yaml")) }, "1 deleted", nil,
		},
		{"SIGHUP reads and applies everything again.", hangUp, "full=true", nil},

		{
			"An addon for DNS arrives, and asks for rollback. It is good once it has been healthy for 4 s.",
			publishDNS("zone: example"),
			"has become good",
			nil,
		},
		{
			"A commit breaks its configuration. Its Pod will crash in a moment.",
			publishDNS(testcluster.BrokenKey + ": 'yes'"),
			"1 updated",
			nil,
		},
		{
			"The source becomes unreachable, and the daemon is killed. A new one waits for the Lease, and rolls back.",
			func() error { return errors.Join(os.Rename(s.dir, s.dir+".away"), s.restart()) }, "rolled-back", dnsReturns,
		},
		{
			"The source is back, with the bad commit. The addon stays where it is.",
			func() error { return errors.Join(os.Rename(s.dir+".away", s.dir), hangUp()) },
			"full=true",
			nil,
		},
		{"The fix arrives.", publishDNS("zone: fixed"), "has become good", run(s.channeld, "history", "dns")},
	}
}
