package templates

import (
	"bytes"
	"encoding/json"

	bolt "go.etcd.io/bbolt"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/fair"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/store"
)

// Query selects a page of templates.
type Query struct {
	After   string // a [Key.Cursor]
	Limit   int
	Reserve fair.Reserve
}

// List returns the templates that the caller sees, by user, tenant and name. next is the After of the next page, or "".
func (s *Store) List(caller policy.Principal, query Query) (page []api.Template, next string, err error) {
	var prefix string
	if caller.Tenant() != "" {
		prefix = KeyOf(caller.Owner(), "").Cursor()
	} else if !caller.SeesAll() {
		prefix = userPrefix(caller.Owner())
	}
	page = []api.Template{}
	var refusal error
	err = s.db.View(func(tx *bolt.Tx) error {
		cursor := tx.Bucket([]byte(savedBucket)).Cursor()
		var last Key
		first := max(prefix, query.After+"\x00")
		for key, stored := cursor.Seek([]byte(first)); key != nil && bytes.HasPrefix(key, []byte(prefix)); key, stored = cursor.Next() {
			if len(page) == query.Limit {
				next = last.Cursor()
				return nil
			}
			var record Record
			if err := json.Unmarshal(stored, &record); err != nil {
				return err
			}
			last = record.Key
			page = append(page, record.Describe())
			refusal = query.Reserve(2 * fair.SizeOf(record.Describe()))
			if refusal != nil {
				return nil
			}
		}
		return nil
	})
	if err != nil {
		return nil, "", store.Unavailable(err)
	}
	return page, next, refusal
}
