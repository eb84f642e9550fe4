package fair

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

func owner(uid uint32, tenant string) policy.Owner { return policy.Owner{UID: uid, Tenant: tenant} }

// fill takes all that an owner can get.
func fill(b *Budget, who policy.Owner) (*Account, int) {
	account := b.Open(who)
	taken := 0
	for account.Reserve(1) == nil {
		taken++
	}
	return account, taken
}

func TestGreedyCallersStopAtTheirLimitsAndLeaveRoomForTheNext(t *testing.T) {
	b := NewBudget(func() Limits { return Limits{All: 6000, User: 2000, Tenant: 800} })
	var accounts []*Account
	for _, c := range []struct {
		who  policy.Owner
		want int
	}{
		{owner(1, "a"), 800}, {owner(1, "a"), 0}, {owner(1, "b"), 600}, {owner(1, "c"), 300}, {owner(1, ""), 300},
		{owner(2, ""), 2000}, {owner(3, ""), 1000}, {owner(4, "a"), 250}, {owner(5, ""), 375},
	} {
		account, taken := fill(b, c.who)
		if taken != c.want {
			t.Errorf("%v took %d, want %d", c.who, taken, c.want)
		}
		accounts = append(accounts, account)
	}
	for _, account := range accounts {
		account.Close()
	}
	if b.Held() != 0 || len(b.held) != 0 {
		t.Errorf("still held: %v", b.held)
	}
}

func TestAnOverdraftIsPaidByLaterRequestsAndAPinOutlastsTheOwner(t *testing.T) {
	b := NewBudget(func() Limits { return Limits{All: 1000, User: 100} })
	account := b.Open(owner(1, ""))
	account.Overdraw(150)

	if err := b.Open(owner(1, "")).Reserve(1); api.CodeOf(err) != api.CodeQuotaExceeded {
		t.Errorf("past the limit, Reserve() = %v", err)
	}
	if err := account.Resize(120); err != nil {
		t.Errorf("shrinking gave %v", err)
	}
	account.Pin()
	account.Close()
	if b.Held() != 120 {
		t.Errorf("a pinned account holds %d", b.Held())
	}
	account.Close()
	account.Overdraw(5)
	if account.Pin() || b.Held() != 0 {
		t.Errorf("a closed account holds %d, or could be pinned", b.Held())
	}
}

func TestTurnsGoByUserAndThenByTenant(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := NewQueue(1)
		leave, _ := q.Enter(t.Context(), owner(1, "a"))
		impatient, hangUp := context.WithCancel(t.Context())
		var served []string
		for _, who := range []policy.Owner{owner(1, "a"), owner(1, "a"), owner(1, "a"), owner(3, "x"), owner(1, "b"), owner(2, ""), owner(2, "")} {
			ctx := t.Context()
			if who.UID == 3 {
				ctx = impatient
			}
			go func() {
				if leave, err := q.Enter(ctx, who); err == nil {
					served = append(served, fmt.Sprint(who.UID, who.Tenant))
					leave()
				}
			}()
			synctest.Wait()
		}
		hangUp()
		synctest.Wait()

		leave()
		synctest.Wait()

		if got := strings.Join(served, " "); got != "1a 2 1b 2 1a 1a" || q.free != 1 || len(q.waiting.users) != 0 {
			t.Errorf("served %s, and %d places are free", got, q.free)
		}
	})
}

func TestSizeFollowsAllThatAValueRefersTo(t *testing.T) {
	text := strings.Repeat("a", 1<<20)
	value := api.ProcessList{Processes: []api.Process{{StartedAt: time.Now(), Result: &api.Result{
		Stdout: text, Artifacts: []api.Artifact{{ContentBase64: []byte(text)}},
	}}}}
	for want, value := range map[int64]any{0: nil, 1 << 20: map[string]any{"k": &text}, 2 << 20: value} {
		if got := SizeOf(value); got < want || got > want+2000 {
			t.Errorf("SizeOf(%T) = %d, want about %d", value, got, want)
		}
	}
}
