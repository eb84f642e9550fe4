package telemetry

import (
	"io"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

// How many lines on one topic an owner may cause in a window. A user's work with no tenant counts as one tenant's.
const (
	lineWindow     = 10 * time.Second
	maxTenantLines = 200
	maxUserLines   = 600
)

// topic is a kind of line with a rate of its own, so that a flood of cheap lines hides no grave one.
type topic string

const (
	lifecycle topic = "lifecycle"
	decisions topic = "decisions"
	faults    topic = "faults"
)

type source struct {
	owner policy.Owner
	topic topic
}

// lines gives each owner a share of the log. It is safe for concurrent use.
type lines struct {
	log     logrus.FieldLogger
	nowhere *logrus.Entry

	mu     sync.Mutex
	window *tally // nil until there is a line
}

// tally is the lines of one window.
type tally struct {
	byTenant, byUser, leftOut map[source]int
	end                       *time.Timer
}

func newLines(log logrus.FieldLogger) *lines {
	return &lines{log: log, nowhere: logrus.NewEntry(&logrus.Logger{Out: io.Discard, Level: logrus.PanicLevel})}
}

// entry returns where to write one line.
func (l *lines) entry(owner policy.Owner, about topic) *logrus.Entry {
	if !l.admit(source{owner, about}) {
		return l.nowhere
	}
	return l.naming(owner)
}

func (l *lines) naming(owner policy.Owner) *logrus.Entry {
	entry := l.log.WithField("caller_uid", owner.UID)
	if owner.Key != "" {
		entry = l.log.WithField("caller_key", owner.Key)
	}
	if owner.Tenant != "" {
		entry = entry.WithField("tenant", owner.Tenant)
	}
	return entry
}

func (l *lines) admit(tenant source) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.window == nil {
		l.window = &tally{byTenant: map[source]int{}, byUser: map[source]int{}, leftOut: map[source]int{}, end: time.AfterFunc(lineWindow, l.endWindow)}
	}
	user := source{tenant.owner.User(), tenant.topic}
	switch {
	case l.window.byTenant[tenant] >= maxTenantLines:
		l.window.leftOut[tenant]++
		return false
	case l.window.byUser[user] >= maxUserLines:
		l.window.leftOut[user]++ // not by tenant, of which there can be any number
		return false
	}
	l.window.byTenant[tenant]++
	l.window.byUser[user]++
	return true
}

func (l *lines) endWindow() {
	l.mu.Lock()
	ended := l.window
	l.window = nil
	l.mu.Unlock()
	if ended == nil {
		return
	}
	ended.end.Stop()
	for from, count := range ended.leftOut {
		l.naming(from.owner).WithFields(logrus.Fields{"topic": from.topic, "count": count}).Warn("lines were left out: this caller causes too many")
	}
}
