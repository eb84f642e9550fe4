package policy

import (
	"testing"

	"github.com/sandboxd/sandboxd/api"
)

func TestAPrincipalSeesOnlyWhatIsItsOwn(t *testing.T) {
	for _, c := range []struct {
		caller Principal
		want   bool
	}{
		{User(7), true}, {User(7).ForTenant("a"), true}, {User(8).AsAdmin(), true},
		{User(8), false}, {User(7).ForTenant("b"), false}, {User(8).AsAdmin().ForTenant("a"), false},
	} {
		if got := c.caller.Sees(Owner{UID: 7, Tenant: "a"}); got != c.want {
			t.Errorf("%+v sees uid 7's tenant a = %v, want %v", c.caller, got, c.want)
		}
	}
}

func TestTheZeroPrincipalIsNobody(t *testing.T) {
	for _, nobody := range []Principal{{}, Principal{}.AsAdmin(), Principal{}.ForTenant("a")} {
		if nobody.Known() || nobody.Owner().UID == 0 || nobody.Admin() || nobody.SeesAll() {
			t.Errorf("%+v passes for somebody", nobody)
		}
		if nobody.Sees(Owner{}) || nobody.Sees(Owner{Tenant: "a"}) || nobody.Sees(nobody.Owner()) {
			t.Errorf("%+v sees something", nobody)
		}
		if _, err := NewPlan(testProfiles(t), nobody, api.Spec{}); api.CodeOf(err) != api.CodeForbidden {
			t.Errorf("%+v got a plan: %v", nobody, err)
		}
	}
}
