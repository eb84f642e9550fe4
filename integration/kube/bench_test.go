//go:build integration && kube

package kube_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

// plain is a program that uses the cluster's API directly, on a connection that it keeps.
type plain struct {
	b    *testing.B
	http *http.Client
	pods string
}

func newPlain(b *testing.B, namespace string) plain {
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	rig.Check(b, err)
	config.NextProtos = []string{"http/1.1"} // which an exec's upgrade needs
	client, err := rest.HTTPClientFor(config)
	rig.Check(b, err)
	return plain{b, client, config.Host + "/api/v1/namespaces/" + namespace + "/pods"}
}

func (p plain) exec(pod string) {
	options := &websocket.DialOptions{HTTPClient: p.http, Subprotocols: []string{"v4.channel.k8s.io"}}
	conn, _, err := websocket.Dial(p.b.Context(), p.pods+"/"+pod+"/exec?container=sandbox&command=true&stdout=true", options)
	rig.Check(p.b, err)
	defer conn.CloseNow() //nolint:errcheck // The server has closed it.
	for {
		_, message, err := conn.Read(p.b.Context())
		rig.Check(p.b, err)
		if strings.Contains(string(message), `"status":"Success"`) {
			return
		}
	}
}

// run makes the least pod that the namespace admits, and waits for its end.
func (p plain) run() (name string) {
	name = "plain-" + strings.ToLower(rand.Text())
	reply, err := p.http.Post(p.pods, "application/json", strings.NewReader(fmt.Sprintf(`{"metadata": {"name": %q}, "spec": {
		"restartPolicy": "Never", "automountServiceAccountToken": false,
		"securityContext": {"runAsNonRoot": true, "runAsUser": 65532, "seccompProfile": {"type": "RuntimeDefault"}},
		"containers": [{"name": "plain", "image": "sandboxd/base", "imagePullPolicy": "Never", "command": ["true"],
			"securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}}}]}}`, name)))
	rig.Check(p.b, err)
	_, _ = io.Copy(io.Discard, reply.Body)
	rig.Check(p.b, reply.Body.Close())

	ctx, stop := context.WithTimeout(p.b.Context(), rig.Patience)
	defer stop()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, p.pods+"?watch=true&fieldSelector=metadata.name="+name, nil)
	rig.Check(p.b, err)
	events, err := p.http.Do(request)
	rig.Check(p.b, err)
	defer events.Body.Close()
	var seen strings.Builder
	for piece := make([]byte, 64<<10); !strings.Contains(seen.String(), `"terminated":{"exitCode":0`); {
		n, err := events.Body.Read(piece)
		rig.Check(p.b, err)
		seen.Write(piece[:n])
	}
	return name
}

type samples []time.Duration

func (s *samples) add(work func()) {
	began := time.Now()
	work()
	*s = append(*s, time.Since(began))
}

func (s samples) median() time.Duration { return slices.Sorted(slices.Values(s))[len(s)/2] }

func report(work string, ours samples, baseline string, theirs samples, target string) {
	round := func(s samples) time.Duration { return s.median().Round(10 * time.Microsecond) }
	fmt.Printf("| %s | %v | %s | %v | %.3g× | %s |\n", work, round(ours), baseline, round(theirs), float64(theirs.median())/float64(ours.median()), target)
}

// BenchmarkBesideTheClustersOwnAPI takes turns, and waits for the cluster to be still before each of them.
func BenchmarkBesideTheClustersOwnAPI(b *testing.B) {
	r := install(b, "config.profiles.default.pool=1,config.profiles.reused.pool=1,config.profiles.reused.reuse=owner,config.profiles.cold.pool=0")
	direct := newPlain(b, r.namespace)
	box := r.Box(api.Spec{Profile: "cold"})
	command := api.Command{Argv: []string{"true"}}
	run := func(profile string) func() {
		return func() {
			result, err := r.Run(b.Context(), api.Run{Sandbox: api.Spec{Profile: profile}, Command: command})
			rig.Check(b, err)
			rig.WantExit(b, result, 0)
		}
	}
	settle := func() {
		r.AwaitPool(2)
		r.AwaitMetric(`sandboxd_sandboxes{state="stopping"} 0`)
		time.Sleep(2 * time.Second)
	}

	var execs, podExecs, warm, reused, cold, pods samples
	for range 11 {
		settle()
		for range 20 {
			execs.add(func() { rig.WantExit(b, box.Exec(command), 0) })
		}
		for range 5 {
			podExecs.add(func() { direct.exec(box.ContainerID) })
		}
		for range 20 {
			reused.add(run("reused"))
		}
		warm.add(run("default"))
		settle()
		cold.add(run("cold"))
		settle()
		var name string
		pods.add(func() { name = direct.run() })
		r.kubectl("delete", "pod", name)
	}

	report("`exec`", execs, "`pods/exec`", podExecs, "20×")
	report("A warm `run`", warm, "A pod, from its making to its end", pods, "100×")
	report("A `run` with reuse", reused, "The same", pods, "")
	report("A cold `run`", cold, "The same", pods, "")
}
