package sandboxes

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/templates"
)

const (
	// demandWindow is how long a request counts towards what the pool keeps.
	demandWindow = 2 * time.Minute
	// maxShapes bounds what is remembered of one profile's requests.
	maxShapes = 64
)

// shape is all that decides whether a container can serve a request.
type shape struct {
	profile     *policy.Profile
	image       string
	layer       string // the image of a template's disk, if it starts from one
	limits      api.Limits
	root, debug bool
	guest       bool
	// python says that it is only for a one-off cell, whose interpreter it has started.
	python bool
}

func shapeOf(plan *policy.Plan) shape {
	return shape{profile: plan.Profile, image: plan.Image, limits: plan.Limits, root: plan.Root, debug: plan.Debug, guest: plan.Guest}
}

func defaultShape(profile *policy.Profile) shape { return shapeOf(profile.DefaultPlan()) }

func (r Request) shape() shape {
	wanted := shapeOf(r.Plan)
	if r.origin != nil && r.origin.Root != nil {
		wanted.layer = r.origin.Root.ImageID
	}
	// An interpreter reads its variables as it starts. A profile may have all of its pool start something.
	wanted.python = r.Python && len(r.Plan.Env) == 0 && r.Plan.Profile.Python.Warm == ""
	return wanted
}

func (s shape) withoutPython() shape {
	s.python = false
	return s
}

// demand is the recent requests for one shape.
type demand struct {
	plan *policy.Plan
	// template is where the shape's layer is found, if it has one.
	template templates.Key
	since    time.Time
	// asked is in order, and no longer than could matter.
	asked []time.Time
}

// demands belongs to one profile.
type demands map[shape]*demand

func (d demands) note(request Request, now time.Time) {
	wanted := request.shape()
	if d[wanted] == nil {
		d.makeRoom()
		d[wanted] = &demand{plan: request.Plan.Bare(), since: now}
	}
	noted := d[wanted]
	if wanted.layer != "" {
		noted.template = templates.KeyOf(request.Plan.Caller.Owner(), request.origin.Name)
	}
	noted.asked = append(noted.asked, now)
	if len(noted.asked) > wanted.profile.Pool+1 {
		noted.asked = slices.Delete(noted.asked, 0, 1)
	}
}

// makeRoom forgets the shape that was asked for longest ago, if need be.
func (d demands) makeRoom() {
	if len(d) < maxShapes {
		return
	}
	last := func(s shape) time.Time { return d[s].asked[len(d[s].asked)-1] }
	delete(d, slices.MinFunc(slices.Collect(maps.Keys(d)), func(a, b shape) int { return last(a).Compare(last(b)) }))
}

func (d demands) age(now time.Time) {
	for key, noted := range d {
		noted.asked = slices.DeleteFunc(noted.asked, func(at time.Time) bool { return now.Sub(at) >= demandWindow })
		if len(noted.asked) == 0 {
			delete(d, key)
		}
	}
}

// places returns the shape that each place in a profile's pool is for, the most needed first. A shape
// earns a place each time that it is asked for again, and shapes take theirs in turns. The profile's
// own has the first, unless that is the only one, and all that nobody has earned.
func (d demands) places(profile *policy.Profile) []shape {
	usual := defaultShape(profile)
	inTurn := slices.SortedFunc(maps.Keys(d), func(a, b shape) int {
		return cmp.Or(len(d[b].asked)-len(d[a].asked), d[a].since.Compare(d[b].since))
	})
	var places []shape
	reserved := profile.Pool > 1
	if reserved {
		places = append(places, usual)
	}
	for turn := 1; turn <= profile.Pool && len(places) < profile.Pool; turn++ {
		for _, wanted := range inTurn {
			hasHadIt := reserved && turn == 1 && wanted == usual
			if len(d[wanted].asked) > turn && !hasHadIt {
				places = append(places, wanted)
			}
		}
	}
	for len(places) < profile.Pool {
		places = append(places, usual)
	}
	return places[:profile.Pool]
}
