package snapshots

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/config"
)

// sealed gives any content a meta with the right digest, which chance would never find.
func sealed(content []byte) []byte {
	encoded := fmt.Sprintf(`{"version":1,"digest":"sha256:%x","size_bytes":%d}`, sha256.Sum256(content), len(content))
	file := binary.LittleEndian.AppendUint32(content[:len(content):len(content)], skippableFrame)
	file = binary.LittleEndian.AppendUint32(file, uint32(len(encoded)+lengthBytes))
	file = append(file, encoded...)
	return binary.LittleEndian.AppendUint32(file, uint32(len(encoded)))
}

// Whatever a snapshot's file holds, it is read or refused as invalid, is listed, and can be deleted.
func FuzzSnapshotFile(f *testing.F) {
	whole, err := os.ReadFile("testdata/v1.tar.zst")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(whole, false)
	f.Add(whole, true)
	f.Fuzz(func(t *testing.T, file []byte, seal bool) {
		if seal {
			file = sealed(file)
		}
		store := open(t, config.Redis{})
		plant(t, store, file)

		archive, err := store.Read(t.Context(), caller(), "local-snapshot://old")
		if err == nil {
			_, _ = archive.DataBytes(t.Context())
			_, _ = io.CopyN(io.Discard, archive, 1<<20)
			check(t, archive.Close())
		} else if api.CodeOf(err) != api.CodeInvalidArchive {
			t.Fatalf("Read() = %v", err)
		}
		listed := listAll(t, store, caller(), Query{Limit: 10})
		if len(listed) != 1 || listed[0].SizeBytes < 0 || listed[0].SizeBytes > int64(len(file)) || store.budget.Held() != 0 {
			t.Fatalf("List() = %+v, with %d bytes held", listed, store.budget.Held())
		}
		check(t, store.Remove(t.Context(), caller(), listed[0].Pointer))
	})
}
