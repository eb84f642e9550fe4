package sandboxes

import (
	"slices"

	"github.com/sandboxd/sandboxd/api"
)

// Supports refuses, by its name, a feature that the engine lacks.
func (m *Manager) Supports(feature string) error {
	engine := m.Engine.Describe()
	if !slices.Contains(engine.Lacks, feature) {
		return nil
	}
	return api.Errorf(api.CodeUnenforceable, "%s: %s cannot %s", feature, engine.Name, map[string]string{
		api.FeaturePause:    "freeze a sandbox; save a template of it instead, and delete it",
		api.FeatureProject:  "show a sandbox a directory of the daemon's host; use a kind that has no project",
		api.FeatureSaveDisk: "keep a disk as a template, a fork or a persist; take a snapshot, or use a sandbox with no disk",
	}[feature])
}
