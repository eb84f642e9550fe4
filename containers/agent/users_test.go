package agent

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
)

const (
	someUsers = table(`root:x:0:0::/root:/bin/sh
#gone:x:7:0::/:/bin/sh
not an entry
:x:8:0::/:/bin/sh
ann:x:1000:100:Ann:/home/ann:/bin/sh
ann:x:1001:0::/second:/bin/sh
short:x:5:6` + "\r" + `
wordy:x:20:staff::/:/bin/sh
stays:x:21:4294967295::/:/bin/sh
none:x:4294967295:1::/:/bin/sh`)
	someGroups = table("root:x:0:\ncrew:x:50:bob,ann\nannex:x:51:anna\nlast:x:52:ann")
)

func TestUsersAreFoundByNameOrNumber(t *testing.T) {
	ann := link.User{Name: "ann", Home: "/home/ann", UID: 1000, GID: 100, Groups: []uint32{50, 52}}
	for text, want := range map[string]link.User{
		"root": {Name: "root", Home: "/root"}, "ann": ann, "1000": ann,
		"ann:crew": {Name: "ann", Home: "/home/ann", UID: 1000, GID: 50},
		"ann:9":    {Name: "ann", Home: "/home/ann", UID: 1000, GID: 9},
		"short":    {Name: "short", Home: "/", UID: 5, GID: 6},
		"7":        {Name: "7", Home: "/", UID: 7, GID: 7},
		"8":        {Name: "8", Home: "/", UID: 8, GID: 8},
	} {
		if got, err := lookUp(text, someUsers, someGroups); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q gave %+v, %v; want %+v", text, got, err, want)
		}
	}
}

func TestASpoiledEntryNeverLeavesAUserInRootsGroup(t *testing.T) {
	for _, text := range []string{"", ":", "bob", "#gone", "-1", "4294967295", "none", "wordy", "20", "21", "ann:", "ann:nobody", "ann:4294967295"} {
		if got, err := lookUp(text, someUsers, someGroups); api.CodeOf(err) != api.CodeInvalidRequest {
			t.Errorf("%q gave %+v, %v; want it refused", text, got, err)
		}
	}
}

func TestATableThatIsTooLongLosesWholeLines(t *testing.T) {
	const kept = "ann:x:1000:10"
	name := filepath.Join(t.TempDir(), "passwd")
	check(t, os.WriteFile(name, []byte(strings.Repeat("\n", maxTableBytes-len(kept))+kept+"00::/:/bin/sh\n"), 0o600))

	users, err := readTable(name)

	check(t, err)
	if entry, found := users.find("ann"); found {
		t.Errorf("found %q", entry.fields)
	}
}

func TestOnlyWhatATableLacksIsAdded(t *testing.T) {
	lines := []string{"root:x:0:", "sandbox:x:65532:"}
	for known, want := range map[table]string{
		"":                               "root:x:0:\nsandbox:x:65532:\n",
		"root:x:0:\n":                    "sandbox:x:65532:\n",
		"root:x:0:":                      "\nsandbox:x:65532:\n",
		"wheel:x:0:\nnonroot:x:65532:":   "",
		"root:x:0:\nsandbox:x:1000:\n":   "sandboxd-sandbox:x:65532:\n",
		"root:x:0:\n#sandbox:x:65532:\n": "sandbox:x:65532:\n",
	} {
		if got := known.lacking(lines); got != want {
			t.Errorf("%q lacks %q, want %q", known, got, want)
		}
	}
}

func FuzzUsers(f *testing.F) {
	for _, text := range []string{"ann", "20", "21", "8", "ann:crew"} {
		f.Add(text, string(someUsers), string(someGroups))
	}
	f.Fuzz(func(t *testing.T, text, users, groups string) {
		lines := []string{"root:x:0:0", "sandbox:x:65532:65532"}
		whole := table(users + table(users).lacking(lines))
		if more := whole.lacking(lines); more != "" {
			t.Errorf("%q still lacks %q", whole, more)
		}

		user, err := lookUp(text, table(users), table(groups))
		if err != nil {
			if api.CodeOf(err) != api.CodeInvalidRequest {
				t.Errorf("the error is %v", err)
			}
			return
		}
		ids := append([]uint32{user.UID, user.GID}, user.Groups...)
		if slices.Contains(ids, math.MaxUint32) || len(user.Groups) > maxGroups || user.Name == "" || user.Home == "" {
			t.Errorf("%q gave %+v", text, user)
		}
		for _, id := range ids {
			if !strings.Contains(text+" "+users+" "+groups, fmt.Sprint(id)) {
				t.Errorf("%q gave the id %d, which nothing names", text, id)
			}
		}
	})
}
