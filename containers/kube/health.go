package kube

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/version"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
)

// Health is part of [containers.Engine]. Whether the nodes enforce a limit or a policy shows only in a pod's attestation.
// Those who ask at once share one answer, so that no caller can flood the API server.
func (e *Engine) Health(ctx context.Context) containers.Health {
	select {
	case shared := <-e.calls.DoChan("health", func() (any, error) { return e.health(e.ctx), nil }):
		return shared.Val.(containers.Health)
	case <-ctx.Done():
		return e.unreachable(e.server.failed("answer", ctx.Err()))
	}
}

func (e *Engine) unreachable(err error) containers.Health {
	var findings containers.Findings
	findings.Fail("kubernetes", containers.Reason(err), "check the API server, and that the daemon has the rights of the chart's Role in "+e.site.Namespace)
	return containers.Health{Checks: findings}
}

func (e *Engine) health(ctx context.Context) containers.Health {
	var findings containers.Findings
	var policies []*networkingv1.NetworkPolicy
	release, err := e.release(ctx)
	if err == nil {
		policies, err = e.server.currentPolicies(ctx)
	}
	if err == nil {
		err = e.watch.ready(ctx)
	}
	if err != nil {
		return e.unreachable(err)
	}
	findings.Pass("kubernetes", "Kubernetes "+release+", namespace "+e.site.Namespace)
	if guard, fault := findGuard(policies, e.site.labels("")); fault != "" {
		findings.Fail("network policy", fault, policyFix)
	} else {
		findings.Pass("network policy", guard.Name+" denies sandboxes the network, and no other gives it back")
	}
	if i := slices.IndexFunc(policies, shieldsEveryPod); i >= 0 && e.site.ownPod != nil {
		findings.Warn("canary", "the NetworkPolicy "+policies[i].Name+" shields the daemon too, so a sandbox's failure to reach that proves nothing",
			"have that policy leave the daemon's pod out")
	}
	host := api.Host{APIVersion: release, MemoryLimit: true, CPULimit: true, Seccomp: true, DiskQuota: api.QuotaPoliced}
	return containers.Health{Reachable: true, Host: host, Checks: findings}
}

func shieldsEveryPod(policy *networkingv1.NetworkPolicy) bool {
	return policy.Spec.PodSelector.Size() == 0 && slices.Contains(policy.Spec.PolicyTypes, networkingv1.PolicyTypeIngress)
}

func (e *Engine) release(ctx context.Context) (string, error) {
	var info version.Info
	body, err := do(ctx, e.server.core.Get().AbsPath("/version")).Raw()
	if err == nil {
		err = json.Unmarshal(body, &info)
	}
	if err != nil {
		return "", e.server.failed("give its version", err)
	}
	return info.GitVersion, nil
}

// CheckRuntime is part of [containers.Runtimes]. It rehearses a pod, since reading a RuntimeClass takes a right over the whole cluster.
func (e *Engine) CheckRuntime(ctx context.Context, name string) api.HealthCheck {
	o := order{image: e.site.AgentImage, Spec: containers.Spec{
		SandboxID: "rehearsal", UID: containers.UID, GID: containers.UID, Runtime: name, Limits: api.Limits{MemoryBytes: 128 << 20, CPUs: 0.5},
	}}
	err := e.complete(ctx, &o)
	if err == nil {
		if err = do(ctx, e.server.pods(http.MethodPost).Param("dryRun", "All").Body(e.site.settings(o))).Error(); err != nil {
			err = e.server.failed("admit such a pod", err)
		}
	}
	if err != nil {
		return api.HealthCheck{Status: api.HealthFailed, Detail: containers.Reason(err), Fix: "add a RuntimeClass named " + name + ", for a handler that the nodes have"}
	}
	return api.HealthCheck{Status: api.HealthOK, Detail: "the cluster has that RuntimeClass"}
}
