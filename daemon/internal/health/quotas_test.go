package health

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/config"
	"github.com/sandboxd/sandboxd/daemon/internal/fair"
)

func TestDoctorNamesEachQuotaThatLetsOneCallerOrAllTakeTooMuch(t *testing.T) {
	shipped, err := os.ReadFile("../../../scripts/package/config.yaml")
	if err != nil {
		t.Fatal(err)
	}
	with := func(line string) string {
		return strings.Replace(string(shipped), "\nquotas:\n", "\nquotas:\n  "+line+"\n", 1)
	}
	for text, want := range map[string]string{
		string(shipped):       "",
		"":                    "memory_per_user memory_per_tenant snapshots_per_tenant templates_per_tenant",
		with("memory: 65GiB"): "memory",
		with("memory: 32GiB"): "memory_per_user",
		with("memory: 16GiB"): "memory_per_user memory_per_tenant",
		with("sandboxes: 64"): "sandboxes_per_user",
		with("sandboxes: 16"): "sandboxes_per_user sandboxes_per_tenant",

		with("snapshots_per_user: 40GiB"):  "snapshots_per_user",
		with("snapshots_per_user: 5GiB"):   "snapshots_per_tenant",
		with("templates_per_user: 100GiB"): "templates_per_user",

		"quotas: {snapshots_per_tenant: 1GiB, templates_per_tenant: 1GiB}\nprofiles: {default: {max_limits: {memory: 512MiB}}}": "",
	} {
		loaded, err := config.Parse(text)
		if err != nil {
			t.Fatal(err)
		}
		var f findings

		f.memoryQuota(loaded, 64<<30)
		f.shares(loaded)

		var named []string
		for _, check := range f.Findings {
			if check.Status == api.HealthWarning {
				named = append(named, regexp.MustCompile(`quotas\.\w+`).FindAllString(check.Fix, -1)...)
			}
		}
		if got := strings.ReplaceAll(strings.Join(named, " "), "quotas.", ""); got != want || !f.healthy() {
			t.Errorf("quotas %+v: warned of %q, want %q", loaded.Quotas, got, want)
		}
	}
}

func TestDoctorWarnsOfBuffersThatIdleSandboxesWouldFill(t *testing.T) {
	const oneUser = "sandboxes: 10000, sandboxes_per_user: 10000, "
	for quotas, want := range map[string]string{
		"buffers: 256MiB": "",
		"buffers: 256MiB, sandboxes_per_user: 10000":              "",
		"buffers: 2GiB, sandboxes: 10000":                         "set quotas.buffers to at least 2500MiB",
		oneUser + "buffers: 8GiB":                                 "set quotas.buffers_per_user to at least 2500MiB, and quotas.buffers to at least 5000MiB",
		oneUser + "buffers: 4999MiB, buffers_per_user: 2500MiB":   "set quotas.buffers_per_user to at least 2500MiB, and quotas.buffers to at least 5000MiB",
		oneUser + "buffers: 5000MiB, buffers_per_user: 2500MiB":   "",
		"buffers: 32MiB, sandboxes: 64, sandboxes_per_tenant: 64": "set quotas.buffers_per_tenant to at least 16MiB, and quotas.buffers_per_user to at least 32MiB, and quotas.buffers to at least 64MiB",
	} {
		loaded, err := config.Parse("quotas: {" + quotas + "}")
		if err != nil {
			t.Fatal(err)
		}
		budget := fair.NewBudget(func() fair.Limits { return loaded.Quotas.Buffers })
		var f findings

		f.buffers(loaded.Quotas, budget.Most())

		var fixes []string
		for _, check := range f.Findings {
			fixes = append(fixes, check.Fix)
		}
		if got := strings.Join(fixes, "; "); got != want || !f.healthy() {
			t.Errorf("%s: the fix is %q, want %q", quotas, got, want)
		}
	}
}
