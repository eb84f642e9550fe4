package snapshots

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/sandboxd/sandboxd/api"
)

// summarize gives the field, size and list of each entry of format ARGV[1] among the fields that follow.
// It runs in Redis, since a whole entry may be hundreds of KiB.
const summarize = `
local found = {}
for i = 2, #ARGV do
  local ok, entry = pcall(cjson.decode, redis.call('HGET', KEYS[1], ARGV[i]))
  if ok and type(entry) == 'table' and entry.version == tonumber(ARGV[1]) and type(entry.size_bytes) == 'number' and type(entry.list) == 'string' then
    table.insert(found, ARGV[i])
    table.insert(found, string.format('%.0f', entry.size_bytes))
    table.insert(found, entry.list)
  end
end
return found`

// forgetExpired drops an index entry that still names the list ARGV[2].
const forgetExpired = `
local ok, entry = pcall(cjson.decode, redis.call('HGET', KEYS[1], ARGV[1]))
if ok and type(entry) == 'table' and entry.list == ARGV[2] then redis.call('HDEL', KEYS[1], ARGV[1]) end
return 0`

// scanBatch is how many entries one script reads, while Redis serves nobody else.
const scanBatch = 100

func (r redisStore) scan(ctx context.Context, of *owner, visit visitor) error {
	if of != nil {
		return r.scanUser(ctx, *of, visit)
	}
	escape := strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`)
	indexes := r.Scan(ctx, 0, escape.Replace(r.index(""))+"*", 1000).Iterator()
	seen := map[string]bool{}
	for index := range indexes.Vals(ctx) {
		user := strings.TrimPrefix(index, r.index(""))
		if seen[user] {
			continue
		}
		seen[user] = true
		if err := r.scanUser(ctx, owner{name: user}, visit); err != nil {
			return err
		}
	}
	return redisError(indexes.Err())
}

func (r redisStore) scanUser(ctx context.Context, of owner, visit visitor) error {
	fields, err := r.HKeys(ctx, r.index(of.name)).Result()
	if err != nil {
		return redisError(err)
	}
	for batch := range slices.Chunk(fields, scanBatch) {
		if err := r.scanFields(ctx, of, batch, visit); err != nil {
			return err
		}
	}
	return nil
}

// scanFields also tidies the index, whose entries do not expire with their chunks.
func (r redisStore) scanFields(ctx context.Context, of owner, fields []string, visit visitor) error {
	index := []string{r.index(of.name)}
	arguments := append([]string{strconv.Itoa(formatVersion)}, fields...)
	reply, err := r.Eval(ctx, summarize, index, arguments).StringSlice()
	if err != nil {
		return redisError(err)
	}
	type summary struct {
		field, size, list string
		exists            *redis.IntCmd
	}
	var summaries []summary
	pipe := r.Pipeline()
	for ; len(reply) >= 3; reply = reply[3:] {
		exists := pipe.Exists(ctx, r.chunks(of.name, reply[2]))
		summaries = append(summaries, summary{reply[0], reply[1], reply[2], exists})
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return redisError(err)
	}
	for _, entry := range summaries {
		if entry.exists.Val() == 0 {
			pipe.Eval(ctx, forgetExpired, index, entry.field, entry.list)
			continue
		}
		name, tenant, _ := strings.Cut(entry.field, "/")
		size, _ := strconv.ParseInt(entry.size, 10, 64) // the script wrote it
		if err := visit(key{of, tenant, name}, size); err != nil {
			return err
		}
	}
	_, err = pipe.Exec(ctx)
	return redisError(err)
}

func (r redisStore) describe(ctx context.Context, at key) (api.Snapshot, error) {
	entry, _, err := r.entry(ctx, at)
	if errors.Is(err, errCorrupt) {
		return api.Snapshot{}, errMissing
	}
	return entry.Snapshot, err
}
