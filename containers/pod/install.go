package pod

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// LayoutVariable gives the init container its [Layout], as JSON.
const LayoutVariable = "SANDBOXD_LAYOUT"

// What [Install] puts in the agent's volume, beside the layout's files.
const (
	AgentFile = "sandbox-agent"
	// LogFile is where the kubelet mounts the termination log, which anybody may write and no limit holds.
	LogFile = "log"
	// CoverLink leads to LogFile. A runtime mounts the deeper path later, so a read-only mount here hides that log.
	CoverLink = "cover/log"
	// EmptyFile is what to mount there.
	EmptyFile = "empty"
)

// PlaceDir is the directory that [Install] makes in the volume of a writable place. The volume's own is root's, and git would refuse it.
const PlaceDir = "place"

// Layout is what a pod's init container makes, as the sandbox's user.
type Layout struct {
	// Dir is the agent's volume, and Files are its others, by name.
	Dir   string
	Files map[string]string
	// Places has the mode for each volume of a writable place.
	Places map[string]fs.FileMode
}

// Install makes the layout that the environment describes, with a copy of the running program.
func Install() error {
	var layout Layout
	if err := json.Unmarshal([]byte(os.Getenv(LayoutVariable)), &layout); err != nil {
		return fmt.Errorf("read %s: %w", LayoutVariable, err)
	}
	in := func(name string) string { return filepath.Join(layout.Dir, name) }
	err := errors.Join(
		copySelf(in(AgentFile)),
		os.WriteFile(in(LogFile), nil, 0o444),
		os.WriteFile(in(EmptyFile), nil, 0o444),
		os.Mkdir(filepath.Dir(in(CoverLink)), 0o755),
		os.Symlink("../"+LogFile, in(CoverLink)),
	)
	for name, content := range layout.Files {
		err = errors.Join(err, os.WriteFile(in(name), []byte(content), 0o444))
	}
	for volume, mode := range layout.Places {
		place := filepath.Join(volume, PlaceDir)
		err = errors.Join(err, os.Mkdir(place, mode), os.Chmod(place, mode))
	}
	return err
}

func copySelf(name string) error {
	self, err := os.Open("/proc/self/exe")
	if err != nil {
		return err
	}
	defer self.Close()
	copied, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o555)
	if err != nil {
		return err
	}
	_, err = io.Copy(copied, self)
	return errors.Join(err, copied.Close())
}
