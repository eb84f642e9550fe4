package kube

import (
	"encoding/json"
	"net/netip"
	"strings"
	"testing"

	networkingv1 "k8s.io/api/networking/v1"
)

func decode[T any](t *testing.T, text string) *T {
	t.Helper()
	decoded := new(T)
	if err := json.Unmarshal([]byte(text), decoded); err != nil {
		t.Fatal(err)
	}
	return decoded
}

func TestPoliciesAddUpToAGuardOrAFault(t *testing.T) {
	const (
		peer  = `"from": [{"podSelector": {}}]`
		chart = `{"podSelector": {"matchLabels": {"sandboxd.role": "sandbox"}}, "policyTypes": ["Ingress", "Egress"],
			"ingress": [{` + peer + `, "ports": [{"protocol": "TCP", "port": 61079}]}]}`
	)
	ingress := func(rule string) []string {
		return []string{chart, `{"policyTypes": ["Ingress"], "ingress": [{` + rule + `}]}`}
	}
	for name, c := range map[string]struct {
		specs []string
		fault string
	}{
		"the chart's":             {[]string{chart}, ""},
		"a default denial too":    {[]string{chart, `{"policyTypes": ["Ingress", "Egress"]}`}, ""},
		"egress for other pods":   {[]string{chart, `{"podSelector": {"matchLabels": {"app": "web"}}, "policyTypes": ["Egress"], "egress": [{}]}`}, ""},
		"none":                    {nil, "no NetworkPolicy"},
		"only egress is denied":   {[]string{`{"policyTypes": ["Egress"]}`}, "no NetworkPolicy"},
		"only ingress is denied":  {[]string{`{"policyTypes": ["Ingress"]}`}, "no NetworkPolicy"},
		"DNS for every pod":       {[]string{chart, `{"policyTypes": ["Egress"], "egress": [{"ports": [{"protocol": "UDP", "port": 53}]}]}`}, "b lets sandboxes out"},
		"ingress at any port":     {ingress(peer), "b lets more in"},
		"ingress from anybody":    {ingress(`"ports": [{"port": 61079}]`), "b lets more in"},
		"ingress at another port": {ingress(peer + `, "ports": [{"port": 61079}, {"port": 80}]`), "b lets more in"},
		"ingress at a range":      {ingress(peer + `, "ports": [{"port": 61079, "endPort": 65535}]`), "b lets more in"},
		"ingress by UDP":          {ingress(peer + `, "ports": [{"port": 61079, "protocol": "UDP"}]`), "b lets more in"},
	} {
		var policies []*networkingv1.NetworkPolicy
		for i, spec := range c.specs {
			policies = append(policies, decode[networkingv1.NetworkPolicy](t, `{"metadata": {"name": "`+"ab"[i:i+1]+`"}, "spec": `+spec+`}`))
		}

		guard, fault := findGuard(policies, site{instance: "i"}.labels("sb"))

		if (fault == "") != (c.fault == "") || !strings.Contains(fault, c.fault) || fault == "" && guard.Name != "a" {
			t.Errorf("%s: the guard is %q and the fault %q, want the fault %q", name, guard.Name, fault, c.fault)
		}
	}
}

func TestOneTargetThatIsReachedFailsItsCheck(t *testing.T) {
	var tried trial
	tried.add("node", netip.MustParseAddrPort("192.0.2.1:1"), netip.MustParseAddrPort("[2001:db8::1]:1"))
	tried.add("none")
	tried.add("services", nameservers("# nameserver 192.0.2.2\nnameserver 127.0.0.1\nnameserver\t192.0.2.3\r\n")...)

	checks := tried.checks([]bool{false, true, false})

	if len(checks) != 2 || checks[0].Passed || !checks[1].Passed || tried.targets[2].String() != "192.0.2.3:53" {
		t.Errorf("the targets %v give %+v", tried.targets, checks)
	}
}
