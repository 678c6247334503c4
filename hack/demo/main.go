// Demo runs the real daemon against a control plane on loopback, and explains each step.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"channeld.io/channeld/internal/testing/testcluster"
)

func main() {
	binary := flag.String("channeld", "bin/channeld", "the binary to show")
	keep := flag.Bool("keep", false, "stay up afterwards")
	flag.Parse()
	if err := run(*binary, *keep); err != nil {
		log.Fatal(err)
	}
}

func run(binary string, keep bool) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	say("Starting etcd, kube-apiserver and the controllers on loopback.")
	cluster, err := testcluster.Start(ctx, testcluster.Options{Controllers: true})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cluster.Stop()) }()
	go cluster.RunPods(ctx, "demo")
	scratch, err := os.MkdirTemp("", "channeld-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	s := &show{channeld: binary, kubeconfig: cluster.Kubeconfig, dir: filepath.Join(scratch, "addons")}
	s.kubectl, err = testcluster.Binary(ctx, testcluster.Kubectl)
	if err != nil {
		return err
	}
	if err := os.CopyFS(s.dir, os.DirFS("testdata/demo")); err != nil {
		return err
	}
	defer s.stop()
	if err := s.play(ctx); err != nil || !keep {
		return err
	}
	page, err := s.servePage(ctx)
	if err != nil {
		return err
	}
	say("The cluster, the daemon and the page stay up until you press Ctrl-C.")
	fmt.Printf("    export KUBECONFIG=%s\n    kubectl: %s\n    the folder to edit: %s\n    the page: %s\n",
		cluster.Kubeconfig, s.kubectl, s.dir, page)
	_ = s.await(ctx, "") // ends with the signal
	return nil
}

func say(text string) { fmt.Printf("\n== %s\n", text) }
