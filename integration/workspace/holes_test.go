//go:build integration

package workspace_test

import (
	"archive/tar"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

func TestHolesCostNothingToSaveRestoreOrUpload(t *testing.T) {
	t.Parallel()
	const (
		create = "truncate -s 100M db; truncate -s 512G vast; echo middle >>vast; truncate -s 1T vast"
		probe  = "stat -c %s db vast; dd if=vast bs=4096 skip=$((1<<27)) count=1 status=none | tr -d '\\0'; du -kc db vast | tail -1 | cut -f1"
		found  = "104857600\n1099511627776\nmiddle\n4"
	)
	spec := api.Spec{Limits: api.Limits{WorkspaceBytes: 64 << 20}}
	b := newBench(t, spec)
	b.box.Out(create + "; yes | head -c 63M >dense")

	saved, err := b.Snapshot(b.ctx, b.box.ID, api.SnapshotSpec{Pointer: local + "holes"})

	rig.Check(t, err)
	if saved.SizeBytes > 1<<20 {
		t.Errorf("the snapshot takes %d bytes", saved.SizeBytes)
	}
	spec.Snapshot = local + "holes"
	b.Box(spec).Want(probe+"; wc -c <dense", found+"\n66060288")

	source := t.TempDir()
	_, err = b.WriteArchive(b.ctx, b.box.ID, "from-tar", strings.NewReader(onHost(t, source, create+"; tar -cS db vast")))
	rig.Check(t, err)
	b.box.Want("cd from-tar; "+probe, found)
	_, err = b.Upload(b.ctx, b.box.ID, source, "from-client")
	rig.Check(t, err)
	b.box.Want("cd from-client; "+probe, found)
}

func TestADownloadedArchiveHasNoSparseEntry(t *testing.T) {
	t.Parallel()
	b := newBench(t, api.Spec{})
	b.box.Out("truncate -s 1M db")
	archive, err := b.ReadArchive(b.ctx, b.box.ID, ".")
	rig.Check(t, err)
	defer archive.Close()

	header, err := tar.NewReader(archive).Next()

	if err != nil || header.Size != 1<<20 || header.PAXRecords["GNU.sparse.major"] != "" {
		t.Errorf("the first entry = %+v, %v", header, err)
	}
}
