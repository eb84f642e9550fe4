package templates

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/klauspost/compress/zstd"
	bolt "go.etcd.io/bbolt"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/daemon/internal/config"
	"github.com/sandboxd/sandboxd/daemon/internal/fair"
	"github.com/sandboxd/sandboxd/daemon/internal/store"
)

const (
	windowBytes   = 2 << 20
	emptyTarBytes = 1024
	// saveBytes is about what a save takes of the daemon's memory.
	saveBytes = 8 << 20
)

// Draft is a template on its way. Nobody sees it before its Commit. It is not safe for concurrent use.
type Draft struct {
	// Content is filled by Pack and Carry, but for Image and Root, which its maker sets.
	Content
	Room Room

	store *Store
	key   Key
	// replacedBytes is the size of the template that it will replace. Only what it takes beyond that is charged.
	sizeBytes, replacedBytes, chargedBytes int64
	releases                               []func()
}

func newName(prefix string) string { return prefix + strings.ToLower(rand.Text()) }

// Begin waits for the turn of the key and of its owner. A key with no name is for content that is never committed. The caller must call Close.
func (s *Store) Begin(ctx context.Context, key Key, room Room) (*Draft, error) {
	d := &Draft{store: s, key: key, Room: room}
	if err := d.begin(ctx); err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

func (d *Draft) begin(ctx context.Context) error {
	s := d.store
	if d.key.Name != "" {
		release, err := s.byKey.Take(ctx, d.key)
		if err != nil {
			return err
		}
		d.releases = append(d.releases, release)
	}
	release, err := s.byOwner.Take(ctx, d.key.Owner())
	if err != nil {
		return err
	}
	memory := s.Budget.Open(d.key.Owner())
	memory.Overdraw(saveBytes) // a last save cannot be asked for again, and the quotas on sandboxes bound these
	d.releases = append(d.releases, release, memory.Close)

	old, err := s.Get(d.key)
	if err != nil && api.CodeOf(err) != api.CodeTemplateNotFound {
		return err
	}
	d.replacedBytes = old.SizeBytes
	return d.Grow(recordBytes)
}

// Close removes what has not been committed.
func (d *Draft) Close() {
	d.store.mu.Lock()
	d.charge(0)
	d.store.mu.Unlock()
	for _, release := range slices.Backward(d.releases) {
		release()
	}
	d.releases = nil
}

// charge needs the store's lock.
func (d *Draft) charge(bytes int64) {
	d.store.usage.add(d.key.Owner(), bytes-d.chargedBytes)
	d.chargedBytes = bytes
}

// Grow counts more against the quotas, or refuses and counts nothing.
func (d *Draft) Grow(bytes int64) error {
	d.store.mu.Lock()
	defer d.store.mu.Unlock()
	due := max(d.sizeBytes+bytes-d.replacedBytes, 0)
	if err := d.store.usage.check(d.key.Owner(), due-d.chargedBytes, d.Room); err != nil {
		return err
	}
	d.sizeBytes += bytes
	d.charge(due)
	return nil
}

// Attempt calls fill, and if that fails puts the draft back as it was.
func (d *Draft) Attempt(fill func() error) error {
	content, sizeBytes := d.Content, d.sizeBytes
	err := fill()
	if err != nil {
		d.Content = content
		_ = d.Grow(sizeBytes - d.sizeBytes) // less is never refused
	}
	return err
}

// NewLayer returns a name for the engine to give a layer, which is kept for as long as the draft, and then if Root has it.
func (d *Draft) NewLayer() string { return d.newPiece("") }

func (d *Draft) newPiece(prefix string) string {
	name := newName(prefix)
	d.store.pin(name)
	d.releases = append(d.releases, func() { d.store.unpin(name) })
	return name
}

// Carry takes over a part of a source that is open.
func (d *Draft) Carry(part Part) error {
	d.Parts = append(d.Parts, part)
	return d.Grow(partBytes + part.SizeBytes)
}

// Pack stores a tar as a part.
func (d *Draft) Pack(part Part, archive io.Reader) error {
	if err := d.Grow(partBytes); err != nil {
		return err
	}
	start, err := io.ReadAll(io.LimitReader(archive, emptyTarBytes+1))
	if err != nil {
		return err
	}
	if len(start) > emptyTarBytes {
		part.File = d.newPiece(filePrefix)
		part.SizeBytes, err = d.compress(part.File, io.MultiReader(bytes.NewReader(start), archive))
	}
	d.Parts = append(d.Parts, part)
	return err
}

func (d *Draft) compress(name string, archive io.Reader) (sizeBytes int64, err error) {
	if err := os.MkdirAll(d.store.dir, 0o700); err != nil {
		return 0, store.Unavailable(err)
	}
	file, err := os.OpenFile(filepath.Join(d.store.dir, name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return 0, store.Unavailable(err)
	}
	defer file.Close()
	before := d.sizeBytes
	encoder, err := zstd.NewWriter(partWriter{file, d}, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(windowBytes))
	if err != nil {
		return 0, err
	}
	if _, err := link.Transfer(encoder, archive); err != nil {
		return 0, err
	}
	if err := encoder.Close(); err != nil {
		return 0, err
	}
	if d.key.Name == "" {
		return d.sizeBytes - before, nil // nothing of a fork outlives the daemon
	}
	return d.sizeBytes - before, store.Unavailable(errors.Join(file.Sync(), syncDir(d.store.dir)))
}

func syncDir(name string) error {
	dir, err := os.Open(name)
	if err != nil {
		return err
	}
	defer dir.Close()
	return dir.Sync()
}

type partWriter struct {
	file  *os.File
	draft *Draft
}

func (w partWriter) Write(p []byte) (int, error) {
	if err := w.draft.Grow(int64(len(p))); err != nil {
		return 0, err
	}
	n, err := w.file.Write(p)
	return n, store.Unavailable(err)
}

// Source returns the content under no name.
func (d *Draft) Source() *Source { return d.store.source("", d.Content) }

// Saved says what a template was saved from.
type Saved struct {
	SandboxID, Profile string
	// Final says that the sandbox has ended, so that it needs no rescue any more.
	Final bool
	Note  []byte
}

// Commit replaces the template in one step, and returns once that is on the disk.
func (d *Draft) Commit(from Saved) (Record, error) {
	s := d.store
	s.changing.Lock()
	defer s.changing.Unlock()
	// The template that it was to replace may have been deleted meanwhile.
	replaced, _ := s.Get(d.key)
	d.replacedBytes = replaced.SizeBytes
	if err := d.Grow(fair.SizeOf(d.Root) + 2*int64(len(from.Note))); err != nil {
		return Record{}, err
	}
	record := Record{
		Key: d.key, ID: newName("tp-"), User: config.UserName(d.key.Owner()), Profile: from.Profile, SizeBytes: d.sizeBytes,
		CreatedAt: time.Now().UTC(), SandboxID: from.SandboxID, Final: from.Final, Note: from.Note, Content: d.Content,
	}
	var rescue *Rescue
	err := s.db.Update(func(tx *bolt.Tx) (err error) {
		if from.Final {
			rescue, err = take[Rescue](tx, rescueBucket, from.SandboxID)
		}
		return errors.Join(err, put(tx, savedBucket, d.key.Cursor(), record))
	})
	if err != nil {
		return Record{}, store.Unavailable(err)
	}
	s.pin(record.pieces()...)
	s.mu.Lock()
	s.usage.add(record.Owner(), record.SizeBytes)
	d.charge(0)
	s.mu.Unlock()
	s.forget(&replaced)
	if rescue != nil {
		s.unpin(rescue.pieces()...)
	}
	return record, nil
}
