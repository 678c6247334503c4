package promises

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"channeld.io/channeld/internal/render/helm/engine"
)

func TestMain(m *testing.M) {
	engine.ServeIfChild()
	m.Run()
}

func TestSnapshotsSayWhatEachVersionOfTheSourceDeclares(t *testing.T) {
	dir := t.TempDir()
	write := func(name, text string) {
		file := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(file), 0o750); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	const plain = "{apiVersion: v1, kind: ConfigMap, metadata: {name: config}}"
	const hook = `{apiVersion: batch/v1, kind: Job, metadata: {name: migrate,
  annotations: {helm.sh/hook: pre-install, helm.sh/hook-delete-policy: hook-failed}}}`
	write("plain.yaml", plain)
	write("app/Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}")
	write("app/templates/hook.yaml", hook)

	var recorder Recorder
	ended := recorder.Start(&exec.Cmd{Args: []string{"channeld", "-n", "n", "sync", dir}}, dir)
	recorder.Edit(func() { write("plain.yaml", plain) }) // The same content is no new version.
	recorder.Edit(func() { write("app/templates/hook.yaml", `{{ $_ := lookup "v1" "Pod" "" "" }}`+hook) })
	write("plain.yaml", "kind: [") // The recorder notices this edit when the command ends.
	ended("channel test at 0123456789ab: 2 created\n")

	want := []map[Object]Declaration{
		{config: {Addon: "plain"}, job: {Addon: "app", Hook: true, DeletePolicy: "hook-failed"}},
		{config: {Addon: "plain"}},
		{},
	}
	command := recorder.History(nil).commands[0]
	if len(command.Snapshots) != len(want) || command.Revision != "0123456789ab" {
		t.Fatalf("got %d snapshots and the revision %q", len(command.Snapshots), command.Revision)
	}
	for i, snapshot := range command.Snapshots {
		if got := snapshot.Declared(); !maps.Equal(got, want[i]) {
			t.Errorf("version %d declares %v, want %v", i, got, want[i])
		}
	}
}
