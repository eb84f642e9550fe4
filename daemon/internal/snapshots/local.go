package snapshots

import (
	"context"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/store"
)

// A local snapshot is one file, so that one rename publishes it: the zstd
// stream, then a skippable zstd frame that holds the meta and ends with the
// meta's length. `zstd -d` reads it as it is.
const (
	skippableFrame   = 0x184D2A50
	frameHeaderBytes = 8
	lengthBytes      = 4
	maxMetaBytes     = 1 << 20
	suffix           = ".tar.zst"
)

// local keeps snapshots at DIR/USER/[TENANT IN HEX/]NAME.tar.zst, where USER is a uid or key:NAME.
type local struct{ dir string }

func openLocal(dir string) (*local, error) {
	l := &local{dir}
	// The directory itself stays, since on a full disk it could not be made again.
	if err := os.MkdirAll(l.drafts(), 0o700); err != nil {
		return nil, err
	}
	left, err := os.ReadDir(l.drafts())
	for _, draft := range left {
		err = errors.Join(err, os.RemoveAll(filepath.Join(l.drafts(), draft.Name())))
	}
	return l, err
}

func (l *local) Close() error   { return nil }
func (l *local) scheme() string { return LocalScheme }
func (l *local) drafts() string { return filepath.Join(l.dir, "drafts") }

func (l *local) home(of owner) string {
	return filepath.Join(l.dir, of.id)
}

func (l *local) path(at key) string {
	return filepath.Join(l.home(at.owner), hex.EncodeToString([]byte(at.tenant)), at.name+suffix)
}

func diskError(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return errMissing
	}
	return store.Unavailable(err)
}

type localDraft struct {
	file   *os.File
	store  *local
	target string
}

func (l *local) create(_ context.Context, at key) (draft, error) {
	file, err := os.CreateTemp(l.drafts(), "")
	return localDraft{file, l, l.path(at)}, store.Unavailable(err)
}

func (d localDraft) Write(p []byte) (int, error) {
	n, err := d.file.Write(p)
	return n, store.Unavailable(err)
}

func (d localDraft) discard() {
	_ = d.file.Close()
	_ = os.Remove(d.file.Name())
}

func (d localDraft) commit(saved meta) error {
	encoded, err := json.Marshal(saved)
	if err != nil {
		return err
	}
	if len(encoded) > maxMetaBytes { // it could not be read back
		return api.TooLarge("the list of what was skipped", int64(len(encoded)), maxMetaBytes)
	}
	frame := binary.LittleEndian.AppendUint32(nil, skippableFrame)
	frame = binary.LittleEndian.AppendUint32(frame, uint32(len(encoded)+4))
	frame = binary.LittleEndian.AppendUint32(append(frame, encoded...), uint32(len(encoded)))
	_, err = d.file.Write(frame)
	if err = errors.Join(err, d.file.Sync(), os.MkdirAll(filepath.Dir(d.target), 0o700)); err == nil {
		err = os.Rename(d.file.Name(), d.target)
	}
	// The directories on the way may be new too.
	for dir := filepath.Dir(d.target); err == nil && len(dir) >= len(d.store.dir); dir = filepath.Dir(dir) {
		err = syncDir(dir)
	}
	return store.Unavailable(err)
}

func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

type localContent struct {
	*os.File
	size int64
}

func (c localContent) reader() io.Reader { return io.NewSectionReader(c.File, 0, c.size) }

func (l *local) open(_ context.Context, at key) (meta, content, error) {
	file, err := os.Open(l.path(at))
	if err != nil {
		return meta{}, nil, diskError(err)
	}
	saved, err := readMeta(file)
	if err != nil {
		_ = file.Close()
		return meta{}, nil, err
	}
	return saved, localContent{file, saved.SizeBytes}, nil
}

// layout is how a file divides. All of one that has no meta counts as content.
type layout struct{ contentBytes, metaBytes int64 }

func measure(file *os.File) layout {
	info, err := file.Stat()
	if err != nil {
		return layout{}
	}
	var length [lengthBytes]byte
	_, err = file.ReadAt(length[:], info.Size()-lengthBytes)
	metaBytes := int64(binary.LittleEndian.Uint32(length[:]))
	contentBytes := info.Size() - frameHeaderBytes - metaBytes - lengthBytes
	if err != nil || metaBytes > maxMetaBytes || contentBytes < 0 {
		return layout{contentBytes: info.Size()}
	}
	return layout{contentBytes, metaBytes}
}

func readMeta(file *os.File) (meta, error) {
	parts := measure(file)
	encoded := make([]byte, parts.metaBytes)
	_, err := file.ReadAt(encoded, parts.contentBytes+frameHeaderBytes)
	var saved meta
	if err != nil || json.Unmarshal(encoded, &saved) != nil || saved.SizeBytes != parts.contentBytes {
		return meta{}, errCorrupt
	}
	return saved, nil
}

func (l *local) remove(_ context.Context, at key) error { return diskError(os.Remove(l.path(at))) }
