package policy

import (
	"testing"

	"github.com/sandboxd/sandboxd/api"
)

func TestLimitsFollowTheRequestThenTheProfileThenTheMemory(t *testing.T) {
	const mib = 1 << 20
	usual := api.Limits{MemoryBytes: 1024 * mib, CPUs: 1, Pids: 256}
	most := api.Limits{MemoryBytes: 8192 * mib, CPUs: 4, Pids: 2048}
	with := func(base api.Limits, workspace, disk int64) api.Limits {
		base.WorkspaceBytes, base.DiskBytes = workspace*mib, disk*mib
		return base
	}
	for name, c := range map[string]struct {
		usual, most, asked   api.Limits
		workspace, tmp, disk int64
		refusal              api.Code
	}{
		"nothing said":             {usual: usual, most: most, workspace: 512, tmp: 256},
		"the profile's workspace":  {usual: with(usual, 900, 0), most: most, workspace: 900, tmp: 256},
		"less memory than that":    {usual: with(usual, 900, 0), most: most, asked: api.Limits{MemoryBytes: 128 * mib}, workspace: 128, tmp: 32},
		"a maximum below the half": {usual: usual, most: with(most, 100, 0), workspace: 100, tmp: 256},
		"past that maximum":        {usual: usual, most: with(most, 100, 0), asked: with(api.Limits{}, 101, 0), refusal: api.CodeForbidden},
		"a disk that is permitted": {usual: usual, most: with(most, 0, 5000), asked: with(api.Limits{}, 0, 5000), disk: 5000},
		"a disk and a workspace":   {usual: with(usual, 0, 100), most: with(most, 0, 100), asked: with(api.Limits{}, 64, 0), workspace: 64, disk: 100},
		"a disk not asked for":     {usual: usual, most: with(most, 0, 5000), workspace: 512, tmp: 256},
		"too large a disk":         {usual: usual, most: with(most, 0, 5000), asked: with(api.Limits{}, 0, 5001), refusal: api.CodeForbidden},
		"too small a disk":         {usual: usual, most: with(most, 0, 5000), asked: with(api.Limits{}, 0, 15), refusal: api.CodeInvalidRequest},
		"a disk where none is":     {usual: usual, most: most, asked: with(api.Limits{}, 0, 100), refusal: api.CodeForbidden},
	} {
		got, err := (&Profile{Limits: c.usual, MaxLimits: c.most}).limits(c.asked)
		wrong := got.WorkspaceBytes != c.workspace*mib || got.TmpBytes != c.tmp*mib || got.DiskBytes != c.disk*mib
		if api.CodeOf(err) != c.refusal || err == nil && wrong {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestRootAndDebugAreTheProfilesToGrant(t *testing.T) {
	open := Profile{AllowRoot: true, AllowDebug: true}
	for name, c := range map[string]struct {
		profile Profile
		disk    int64
		spec    api.Spec
		root    bool
		refusal api.Code
	}{
		"root where it is closed":  {disk: 1, spec: api.Spec{User: "root"}, refusal: api.CodeForbidden},
		"debug where it is closed": {spec: api.Spec{Debug: true}, refusal: api.CodeForbidden},
		"root with no disk":        {profile: open, spec: api.Spec{User: "root"}, refusal: api.CodeInvalidRequest},
		"another user":             {profile: open, disk: 1, spec: api.Spec{User: "ann"}, refusal: api.CodeInvalidRequest},
		"root that is not asked":   {profile: open, disk: 1},
		"root that is asked":       {profile: open, disk: 1, spec: api.Spec{User: "root"}, root: true},
		"root by default":          {profile: Profile{AllowRoot: true, Root: true}, disk: 1, root: true},
		"less than the default":    {profile: Profile{AllowRoot: true, Root: true}, disk: 1, spec: api.Spec{User: "sandbox"}},
	} {
		plan := Plan{Profile: &c.profile, Limits: api.Limits{DiskBytes: c.disk}}
		if err := plan.grant(c.spec); api.CodeOf(err) != c.refusal || err == nil && plan.Root != c.root {
			t.Errorf("%s: root = %v, with %v", name, plan.Root, err)
		}
	}
}
