package snapshots

import (
	"bufio"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/config"
)

// In Redis, PREFIX:index:USER is a hash from NAME/TENANT to a redisEntry, which
// names a list of chunks at PREFIX:chunks:USER:RANDOM. Every key has an expiry.
const (
	chunkBytes = 1 << 20
	// draftTTL is how long the chunks of an interrupted save outlive its last write.
	draftTTL = 10 * time.Minute
	// replacedTTL lets a restore that has begun finish with the old chunks.
	replacedTTL = 2 * time.Minute
)

// publish swaps the index entry in one step, unless chunks have been evicted.
const publish = `
if redis.call('LLEN', KEYS[2]) ~= tonumber(ARGV[3]) then return redis.error_reply('chunks were evicted during the save') end
local old = redis.call('HGET', KEYS[1], ARGV[1])
redis.call('HSET', KEYS[1], ARGV[1], ARGV[2])
redis.call('PEXPIRE', KEYS[2], ARGV[4])
if redis.call('PTTL', KEYS[1]) < tonumber(ARGV[4]) then redis.call('PEXPIRE', KEYS[1], ARGV[4]) end
return old or ''`

// forget drops an index entry, unless it has been saved again meanwhile.
const forget = `if redis.call('HGET', KEYS[1], ARGV[1]) == ARGV[2] then redis.call('HDEL', KEYS[1], ARGV[1]) end return 0`

type redisEntry struct {
	meta
	List   string `json:"list"`
	Chunks int64  `json:"chunks"`
}

// redisStore lasts for one operation, so a reload needs no hand-over.
type redisStore struct {
	*redis.Client
	settings config.Redis
}

func dialRedis(settings config.Redis) (backend, error) {
	options, err := redis.ParseURL(settings.URL)
	if err != nil {
		return nil, errors.New("snapshots.redis is not a URL") // the error may quote the password
	}
	// No retries: a chunk that is pushed twice would corrupt the snapshot.
	options.MaxRetries, options.DialerRetries, options.ContextTimeoutEnabled = -1, 1, true
	return redisStore{redis.NewClient(options), settings}, nil
}

func redisError(err error) error {
	if err == nil {
		return nil
	}
	return api.Errorf(api.CodeStoreUnavailable, "Redis failed (%v); check the server that snapshots.redis names", err)
}

func (r redisStore) scheme() string { return RedisScheme }

func (r redisStore) index(user string) string { return r.settings.Prefix + ":index:" + user }

func (r redisStore) chunks(user, list string) string {
	return r.settings.Prefix + ":chunks:" + user + ":" + list
}

func field(at key) string { return at.name + "/" + at.tenant }

type redisDraft struct {
	*bufio.Writer
	ctx       context.Context
	store     redisStore
	at        key
	entry     redisEntry
	published bool
}

func (r redisStore) create(ctx context.Context, at key) (draft, error) {
	d := &redisDraft{ctx: ctx, store: r, at: at, entry: redisEntry{List: rand.Text()}}
	d.Writer = bufio.NewWriterSize(pusher{d}, chunkBytes)
	return d, nil
}

func (d *redisDraft) list() string { return d.store.chunks(d.at.owner.name, d.entry.List) }

type pusher struct{ *redisDraft }

func (p pusher) Write(chunk []byte) (int, error) {
	p.entry.Chunks++
	if _, err := p.store.TxPipelined(p.ctx, func(tx redis.Pipeliner) error {
		tx.RPush(p.ctx, p.list(), chunk)
		tx.Expire(p.ctx, p.list(), draftTTL)
		return nil
	}); err != nil {
		return 0, redisError(err)
	}
	return len(chunk), nil
}

func (d *redisDraft) discard() {
	if !d.published {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(d.ctx), time.Second)
		defer cancel()
		d.store.Unlink(ctx, d.list()) // on failure it expires
	}
}

func (d *redisDraft) commit(saved meta) error {
	if err := d.Flush(); err != nil {
		return err
	}
	d.entry.meta = saved
	encoded, err := json.Marshal(d.entry)
	if err != nil {
		return err
	}
	// Set first: if the reply is lost the script may still have run, and the chunks must stay.
	d.published = true
	user, ttl := d.at.owner.name, max(d.store.settings.TTL.Milliseconds(), 1)
	old, err := d.store.Eval(d.ctx, publish, []string{d.store.index(user), d.list()}, field(d.at), encoded, d.entry.Chunks, ttl).Text()
	var replaced redisEntry
	if err == nil && json.Unmarshal([]byte(old), &replaced) == nil {
		d.store.PExpire(d.ctx, d.store.chunks(user, replaced.List), min(replacedTTL, d.store.settings.TTL)) // on failure it keeps its own expiry
	}
	return redisError(err)
}

func (r redisStore) entry(ctx context.Context, at key) (entry redisEntry, stored string, err error) {
	stored, err = r.HGet(ctx, r.index(at.owner.name), field(at)).Result()
	switch {
	case errors.Is(err, redis.Nil):
		err = errMissing
	case err != nil:
		err = redisError(err)
	case json.Unmarshal([]byte(stored), &entry) != nil:
		err = errCorrupt
	}
	return entry, stored, err
}

type redisContent struct {
	ctx    context.Context
	store  redisStore
	list   string
	chunks int64

	next   int64
	unread string
}

func (r redisStore) open(ctx context.Context, at key) (meta, content, error) {
	entry, _, err := r.entry(ctx, at)
	return entry.meta, &redisContent{ctx: ctx, store: r, list: r.chunks(at.owner.name, entry.List), chunks: entry.Chunks}, err
}

func (c *redisContent) Close() error { return nil }

func (c *redisContent) reader() io.Reader {
	fresh := *c
	return &fresh
}

func (c *redisContent) Read(p []byte) (_ int, err error) {
	for ; c.unread == ""; c.next++ {
		if c.next >= c.chunks {
			return 0, io.EOF
		}
		switch c.unread, err = c.store.LIndex(c.ctx, c.list, c.next).Result(); {
		case errors.Is(err, redis.Nil) && c.next == 0:
			return 0, errMissing
		case errors.Is(err, redis.Nil):
			return 0, api.Errorf(api.CodeInvalidArchive, "the snapshot is corrupt, or expired while it was being read: a chunk is missing")
		case err != nil:
			return 0, redisError(err)
		}
	}
	n := copy(p, c.unread)
	c.unread = c.unread[n:]
	return n, nil
}

func (r redisStore) remove(ctx context.Context, at key) error {
	entry, stored, err := r.entry(ctx, at)
	if err != nil && !errors.Is(err, errCorrupt) {
		return err
	}
	if err := r.Eval(ctx, forget, []string{r.index(at.owner.name)}, field(at), stored).Err(); err != nil {
		return redisError(err)
	}
	removed, err := r.Unlink(ctx, r.chunks(at.owner.name, entry.List)).Result()
	if err == nil && removed == 0 && entry.List != "" {
		return errMissing // it had expired
	}
	return redisError(err)
}
