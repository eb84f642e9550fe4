package fake

import (
	"fmt"
	"maps"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
)

// report is what an agent would see in a container that is just as its spec says.
func (c *Container) report(request link.Request) link.Report {
	const none = "0000000000000000"
	spec := c.Spec
	report := link.Report{
		Status: map[string]string{
			"Uid": fmt.Sprintf("%d %[1]d %[1]d %[1]d", spec.UID), "Gid": fmt.Sprintf("%d %[1]d %[1]d %[1]d", spec.GID),
			"NoNewPrivs": "1", "Seccomp": "2", "CapInh": none, "CapPrm": none, "CapEff": none, "CapBnd": none, "CapAmb": none,
		},
		MemoryBytes: spec.Limits.MemoryBytes, CPUs: spec.Limits.CPUs, Pids: spec.Limits.Pids + link.AgentThreads,
		Interfaces: []string{"lo"}, RootWrite: "EROFS", Ptrace: "EPERM", SetID: "EPERM", Devices: link.UsualDevices(),
	}
	if c.engine.Kind == api.EngineKubernetes {
		report.Pids = -1
		report.Userfaultfd = "EPERM"
		report.IPv6 = "EAFNOSUPPORT"
	}
	for _, place := range spec.Writable {
		report.Mounts = append(report.Mounts, link.Mount{Path: place.Path, Type: "tmpfs", Writable: true, SizeBytes: place.SizeBytes})
	}
	if spec.Project != nil {
		report.Mounts = append(report.Mounts, link.Mount{Path: api.ProjectDir, Type: "ext4", Writable: spec.Project.Writable})
	}
	if len(request.Setup.Filter) > 0 {
		report.Filter.Answers = map[string][]string{link.ProbeUnlisted: {"EPERM"}, link.ProbeSocket: {"EPERM"}, link.ProbeOnAgent: {"EPERM"}}
	}
	if request.Setup.Filesystem != nil {
		report.Landlock = link.Landlock{ABI: 3, Probe: "EACCES"}
	}
	if spec.UID == 0 {
		const seven = "00000000000000fb"
		maps.Copy(report.Status, map[string]string{"CapPrm": seven, "CapEff": seven, "CapBnd": seven})
	}
	if spec.Disk != nil {
		report.RootWrite, report.RootLayer = "allowed", "/layers/"+c.id
		report.Quota, report.Fallocate = link.QuotaHolds, "ENOTSUP"
	}
	if spec.Debug {
		report.Ptrace = "ESRCH"
		report.Userfaultfd = "EPERM"
		report.Debug = link.Debug{Agent: link.AgentClosed}
	}
	if request.Setup.Reuse {
		report.Evidence = c.evidence()
	}
	if c.engine.Tamper != nil {
		c.engine.Tamper(&report)
	}
	return report
}
