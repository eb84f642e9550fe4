package e2b

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/fair"
)

const (
	running = "running"
	paused  = "paused"
	maxPage = 1000
	// cpuWindow is the time over which the use of the CPU is measured.
	cpuWindow = 200 * time.Millisecond
)

// Listed is a sandbox in a listing.
type Listed struct {
	SandboxID   string            `json:"sandboxID"`
	TemplateID  string            `json:"templateID"`
	ClientID    string            `json:"clientID"`
	StartedAt   time.Time         `json:"startedAt"`
	EndAt       time.Time         `json:"endAt"`
	State       string            `json:"state"`
	CPUCount    int               `json:"cpuCount"`
	MemoryMB    int64             `json:"memoryMB"`
	DiskSizeMB  int64             `json:"diskSizeMB"`
	EnvdVersion string            `json:"envdVersion"`
	Metadata    map[string]string `json:"metadata,omitempty"`
}

func cpuCount(limits api.Limits) int { return int(math.Ceil(limits.CPUs)) }

func diskBytes(limits api.Limits) int64 { return cmp.Or(limits.DiskBytes, limits.WorkspaceBytes) }

// listed describes a sandbox of which only the files are left.
func (f facts) listed() Listed {
	return Listed{
		SandboxID: f.ID, TemplateID: f.Template, StartedAt: f.StartedAt, EndAt: f.EndAt, State: paused, Metadata: f.Metadata,
		CPUCount: cpuCount(f.Limits), MemoryMB: f.Limits.MemoryBytes >> 20, DiskSizeMB: diskBytes(f.Limits) >> 20, EnvdVersion: envdVersion,
	}
}

func (l live) listed() Listed {
	entry := l.known().listed()
	entry.ClientID = l.sandboxID
	if !l.paused {
		entry.State = running
	}
	return entry
}

type detail struct {
	Listed
	Domain        string      `json:"domain"`
	AllowInternet bool        `json:"allowInternetAccess"`
	Network       networkInfo `json:"network"`
	Lifecycle     lifecycle   `json:"lifecycle"`
}

type lifecycle struct {
	OnTimeout  string `json:"onTimeout"`
	AutoResume bool   `json:"autoResume"`
}

func (c *call) detail(entry Listed, known facts, network api.Network) detail {
	onTimeout := "kill"
	if known.AutoPause {
		onTimeout = "pause"
	}
	return detail{entry, c.domain(), network.Mode == api.NetworkOpen, describeNetwork(network, known.Private), lifecycle{onTimeout, known.AutoResume}}
}

func info(c *call, id string) error {
	found, err := c.findLive(id)
	if err == nil {
		return c.ok(c.detail(found.listed(), found.known(), found.sandbox.Summary().Network), nil)
	} else if !errors.Is(err, errNoSandbox) {
		return err
	}
	known, err := c.findSaved(id)
	return c.ok(c.detail(known.listed(), known, api.Network{}), err)
}

// filter selects sandboxes.
type filter struct {
	metadata     map[string]string
	states       []string
	template     string
	startedAfter time.Time
}

func parseFilter(query url.Values) (f filter, err error) {
	f = filter{metadata: map[string]string{}, template: query.Get("template"), states: []string{running, paused}}
	if states := strings.Join(query["state"], ","); states != "" {
		f.states = strings.Split(states, ",")
	}
	if slices.ContainsFunc(f.states, func(state string) bool { return state != running && state != paused }) {
		return f, invalid("state: must be running or paused")
	}
	if query.Has("startedAfter") {
		if f.startedAfter, err = time.Parse(time.RFC3339, query.Get("startedAfter")); err != nil {
			return f, invalid("startedAfter: must be a time in RFC 3339")
		}
	}
	// The SDKs escape each key and value, then the pairs, then the whole.
	pairs, err := url.ParseQuery(query.Get("metadata"))
	for escaped := range pairs {
		key, keyErr := url.PathUnescape(escaped)
		value, valueErr := url.PathUnescape(pairs.Get(escaped))
		f.metadata[key] = value
		err = cmp.Or(err, keyErr, valueErr)
	}
	if err != nil {
		return f, invalid("metadata: must be pairs of KEY=VALUE, escaped as in a URL")
	}
	return f, nil
}

func (f filter) matches(entry Listed) bool {
	for key, want := range f.metadata {
		if value, found := entry.Metadata[key]; !found || value != want {
			return false
		}
	}
	return slices.Contains(f.states, entry.State) && !entry.StartedAt.Before(f.startedAfter) && (f.template == "" || f.template == entry.TemplateID)
}

// everything returns the caller's sandboxes that match, by the places that they have in a listing.
func (c *call) everything(wanted filter) (map[string]Listed, error) {
	entries := map[string]Listed{}
	alive := map[string]bool{}
	add := func(entry Listed) error {
		if !wanted.matches(entry) {
			return nil
		}
		entries[fmt.Sprintf("%016x%.16s", entry.StartedAt.UnixNano(), entry.SandboxID)] = entry
		return c.Reserve(2 * fair.SizeOf(entry))
	}
	for _, g := range c.guests.of(c.owner) {
		found, err := open(c.Call, c.owner, g)
		if err != nil {
			continue
		}
		alive[g.id] = true
		if err := add(found.listed()); err != nil {
			return nil, err
		}
	}
	if !slices.Contains(wanted.states, paused) {
		return entries, nil
	}
	err := c.eachTemplate(isPaused, func(_ string, content note) error {
		if content.Paused == nil || alive[content.Paused.ID] {
			return nil
		}
		return add(content.Paused.listed())
	})
	return entries, err
}

func list(c *call) error {
	wanted, err := parseFilter(c.query)
	if err != nil {
		return err
	}
	order := cmp.Or(c.query.Get("order"), "desc")
	if order != "asc" && order != "desc" {
		return invalid("order: must be asc or desc")
	}
	entries, err := c.everything(wanted)
	if err != nil {
		return err
	}
	return sendPage(c, entries, order == "desc")
}

// sendPage sends the part of a listing that the query asks for. A token is the key of the last entry that was sent.
func sendPage[T any](c *call, entries map[string]T, descending bool) error {
	limit, err := strconv.Atoi(cmp.Or(c.query.Get("limit"), "100"))
	if err != nil || limit < 1 || limit > maxPage {
		return invalid("limit: must be from 1 to %d", maxPage)
	}
	keys := slices.Sorted(maps.Keys(entries))
	if descending {
		slices.Reverse(keys)
	}
	if last := c.query.Get("nextToken"); last != "" {
		keys = slices.DeleteFunc(keys, func(key string) bool { return key == last || descending == (key > last) })
	}
	if len(keys) > limit {
		keys = keys[:limit]
		c.Header().Set("X-Next-Token", keys[limit-1])
	}
	page := []T{}
	for _, key := range keys {
		page = append(page, entries[key])
	}
	return c.ok(page, nil)
}

type metric struct {
	Timestamp     time.Time `json:"timestamp"`
	TimestampUnix int64     `json:"timestampUnix"`
	CPUCount      int       `json:"cpuCount"`
	CPUUsedPct    float64   `json:"cpuUsedPct"`
	MemUsed       int64     `json:"memUsed"`
	MemTotal      int64     `json:"memTotal"`
	MemCache      int64     `json:"memCache"` // the cache is not told apart from the rest
	DiskUsed      int64     `json:"diskUsed"`
	DiskTotal     int64     `json:"diskTotal"`
}

// metrics keeps no history. It takes one sample, if the range that is asked for reaches the present.
func metrics(c *call, found live) error {
	start, startErr := strconv.ParseInt(cmp.Or(c.query.Get("start"), "0"), 10, 64)
	end, endErr := strconv.ParseInt(cmp.Or(c.query.Get("end"), strconv.Itoa(math.MaxInt)), 10, 64)
	if startErr != nil || endErr != nil {
		return invalid("start and end: must be Unix seconds")
	}
	// The SDKs round both to a second.
	if now := time.Now().Unix(); start > now+1 || end < now-1 {
		return c.ok([]metric{}, nil)
	}
	before := found.sandbox.Describe(c.Context()).Usage
	began := time.Now()
	time.Sleep(cpuWindow)
	after := found.sandbox.Describe(c.Context())
	if before == nil || after.Usage == nil {
		return c.ok([]metric{}, nil)
	}
	now := time.Now().UTC()
	share := (after.Usage.CPUSeconds - before.CPUSeconds) / time.Since(began).Seconds() / after.Limits.CPUs
	return c.ok([]metric{{
		Timestamp: now, TimestampUnix: now.Unix(), CPUCount: cpuCount(after.Limits), CPUUsedPct: min(max(100*share, 0), 100),
		MemUsed: after.Usage.MemoryBytes, MemTotal: after.Limits.MemoryBytes, DiskUsed: after.Usage.DiskBytes, DiskTotal: diskBytes(after.Limits),
	}}, nil)
}
