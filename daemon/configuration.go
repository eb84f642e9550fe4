package daemon

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/sandboxd/sandboxd/daemon/internal/config"
)

// DefaultConfig is read if it exists and no other file is named.
const DefaultConfig = "/etc/sandboxd/config.yaml"

func loadConfig(path string) (*config.Config, error) {
	if path != "" {
		return config.Load(path)
	}
	loaded, err := config.Load(DefaultConfig)
	if errors.Is(err, fs.ErrNotExist) {
		return config.Parse("")
	}
	return loaded, err
}

// CheckConfig reads a configuration as the daemon would, and returns its warnings.
func CheckConfig(path string) (warnings []string, err error) {
	loaded, err := loadConfig(path)
	if err != nil {
		return nil, err
	}
	return loaded.Warnings, nil
}

func (d *daemon) load() error {
	loaded, err := loadConfig(d.Config)
	if err != nil {
		return err
	}
	if old := d.config.Load(); old != nil {
		keepListener(old, loaded)
		keepEngine(old, loaded)
	}
	for _, warning := range loaded.Warnings {
		d.Log.Warn("configuration: " + warning)
	}
	d.config.Store(loaded)
	return nil
}

// mountedVersion changes when a kubelet has swapped the files of the volume that a file is in. It sends no signal then.
func mountedVersion(file string) string {
	if file == "" {
		return ""
	}
	version, _ := os.Readlink(filepath.Join(filepath.Dir(file), "..data")) // any other directory has none
	return version
}

func (d *daemon) reload() {
	if err := d.load(); err != nil {
		d.refusedReload.Store(&err)
		d.Log.WithError(err).Error("reload refused; keeping the old configuration")
		return
	}
	d.refusedReload.Store(nil)
	d.gate.Reloaded()
	d.sandboxes.Reloaded()
	d.jobs.Reconsider()
	d.Log.Info("configuration reloaded")
}

func (d *daemon) reloadFault() error {
	if fault := d.refusedReload.Load(); fault != nil {
		return *fault
	}
	return nil
}
