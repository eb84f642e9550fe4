package events

import (
	"cmp"
	"slices"
	"time"

	"github.com/sandboxd/sandboxd/api"
)

// foldWindow is the longest that a repeat waits to be recorded.
const foldWindow = 10 * time.Second

// How many events of one type may be told apart in a window.
const (
	maxDistinctPerSubject = 100 // a sandbox, or an owner outside any
	maxDistinctPerTenant  = 500
	maxDistinctPerUser    = 2000
)

// These stand for the particulars of the events past those limits.
const (
	anything  = "*"
	tooVaried = "too many different ones to list"
)

// foldable is the data of an event that a caller can cause in a loop for free. It must be comparable.
type foldable interface {
	// times returns the data as it is recorded for count occurrences.
	times(count int64) foldable
	// vague returns the data without what a caller can vary.
	vague() foldable
}

// sameness is what a subject's repeats have in common.
type sameness struct {
	eventType api.EventType
	data      foldable
}

// repeats are the occurrences that have yet to be recorded.
type repeats struct {
	subject Subject
	sameness
	count int64
	last  uint64 // when the latest came, among all of the window's
}

// allowance names a count of distinct events.
type allowance struct {
	whose     Subject
	eventType api.EventType
	limit     int
}

func allowances(subject Subject, eventType api.EventType) (own, tenant, user allowance) {
	own = allowance{subject, eventType, maxDistinctPerSubject}
	tenant = allowance{About(subject.Owner(), ""), eventType, maxDistinctPerTenant}
	user = allowance{About(subject.Owner().User(), ""), eventType, maxDistinctPerUser}
	return own, tenant, user
}

// window folds the events of one foldWindow. The first of a kind is recorded at once, and its
// repeats later as one, so that the counts add up to what happened. It is not safe for concurrent use.
type window struct {
	record func(Subject, api.EventType, any)
	seen   map[Subject]map[sameness]*repeats
	spent  map[allowance]int
	added  uint64
}

func newWindow(record func(Subject, api.EventType, any)) *window {
	return &window{record: record, seen: map[Subject]map[sameness]*repeats{}, spent: map[allowance]int{}}
}

func (w *window) add(subject Subject, eventType api.EventType, data foldable) {
	w.added++
	same := sameness{eventType, data.times(1)}
	if w.seen[subject][same] == nil {
		subject, same = w.coarsen(subject, same)
	}
	if earlier := w.seen[subject][same]; earlier != nil {
		earlier.count++
		earlier.last = w.added
		return
	}
	if w.seen[subject] == nil {
		w.seen[subject] = map[sameness]*repeats{}
	}
	w.seen[subject][same] = &repeats{subject: subject, sameness: same}
	w.spend(subject, eventType)
	w.record(subject, eventType, same.data)
}

// coarsen takes from a new kind of event the particulars that there is no allowance for.
func (w *window) coarsen(subject Subject, same sameness) (Subject, sameness) {
	own, tenant, user := allowances(subject, same.eventType)
	vague := sameness{same.eventType, same.data.vague().times(1)}
	switch {
	case w.exhausted(user) && subject.SandboxID == "":
		return user.whose, vague // a new tenant costs nothing, as a new sandbox does
	case w.exhausted(own), w.exhausted(tenant), w.exhausted(user):
		return subject, vague
	}
	return subject, same
}

func (w *window) exhausted(a allowance) bool { return w.spent[a] >= a.limit }

func (w *window) spend(subject Subject, eventType api.EventType) {
	own, tenant, user := allowances(subject, eventType)
	w.spent[own]++
	w.spent[tenant]++
	w.spent[user]++
}

// waiting returns the subject's kinds that have been repeated, with the latest last.
func (w *window) waiting(subject Subject) (found []*repeats) {
	for _, r := range w.seen[subject] {
		if r.count > 0 {
			found = append(found, r)
		}
	}
	slices.SortFunc(found, func(a, b *repeats) int { return cmp.Compare(a.last, b.last) })
	return found
}

func (w *window) recordRepeats(r *repeats) {
	w.record(r.subject, r.eventType, r.data.times(r.count))
	r.count = 0
}

// hasten records a subject's repeats ahead of time. That has an allowance of its
// own, or a loop of short commands would undo the folding.
func (w *window) hasten(subject Subject) {
	early := allowance{whose: subject, limit: maxDistinctPerSubject}
	if w.exhausted(early) {
		return
	}
	for _, r := range w.waiting(subject) {
		w.spent[early]++
		w.recordRepeats(r)
	}
}

// settle records all of a subject's repeats.
func (w *window) settle(subject Subject) {
	for _, r := range w.waiting(subject) {
		w.recordRepeats(r)
	}
}

// end records everybody's repeats.
func (w *window) end() {
	for subject := range w.seen {
		w.settle(subject)
	}
}
