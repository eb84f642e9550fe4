package templates

import (
	bolt "go.etcd.io/bbolt"

	"github.com/sandboxd/sandboxd/daemon/internal/store"
)

// PutRescue returns once the rescue is on the disk. Its content must be that of a source that is open.
func (s *Store) PutRescue(rescue Rescue) error {
	s.changing.Lock()
	defer s.changing.Unlock()
	err := s.db.Update(func(tx *bolt.Tx) error { return put(tx, rescueBucket, rescue.SandboxID, rescue) })
	if err == nil {
		s.pin(rescue.pieces()...)
	}
	return store.Unavailable(err)
}

// Rescues returns those that have been neither dropped nor completed by a final save.
func (s *Store) Rescues() (rescues []Rescue, err error) {
	err = each(s.db, rescueBucket, func(rescue Rescue) { rescues = append(rescues, rescue) })
	return rescues, err
}

// DropRescue gives a sandbox's rescue up, if it has one.
func (s *Store) DropRescue(sandboxID string) error {
	s.changing.Lock()
	defer s.changing.Unlock()
	var rescue *Rescue
	err := s.db.Update(func(tx *bolt.Tx) (err error) {
		rescue, err = take[Rescue](tx, rescueBucket, sandboxID)
		return err
	})
	if err == nil && rescue != nil {
		s.unpin(rescue.pieces()...)
	}
	return store.Unavailable(err)
}

// LastSeen returns the latest that is known of what a rescue's sandbox had in memory: from its own save to the same name, or else from its start.
func (s *Store) LastSeen(rescue Rescue) *Source {
	s.changing.RLock()
	defer s.changing.RUnlock()
	if record, err := s.Get(rescue.Key); err == nil && record.SandboxID == rescue.SandboxID {
		return s.source(record.Name, record.Content)
	}
	return s.source(rescue.Name, rescue.Content)
}
