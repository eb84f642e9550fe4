package docker

import (
	"bytes"
	"crypto/sha256"
	"debug/elf"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/sandboxd/sandboxd/containers"
)

// Prepare lays out the files that containers mount, afresh. The caller must
// hold the state directory's lock, and call this before Start.
func (e *Engine) Prepare(agentPath string) error {
	agent, err := readAgent(agentPath)
	if err != nil {
		return err
	}
	if err := e.Clear(); err != nil {
		return err
	}
	// Private, so that no other user of the host reaches the links' open directories inside.
	for _, dir := range []string{"etc", "links"} {
		if err := os.MkdirAll(filepath.Join(e.site.dir, dir), 0o700); err != nil {
			return err
		}
	}
	// A copy, so that upgrading the package cannot pair this daemon with another release's agent.
	e.site.agent = filepath.Join(e.site.dir, fmt.Sprintf("agent-%x", sha256.Sum256(agent)))
	usual := containers.Spec{UID: containers.UID, GID: containers.UID}
	return errors.Join(writeExactly(e.site.agent, agent, 0o555), writeEtc(filepath.Join(e.site.dir, "etc"), usual))
}

func writeEtc(dir string, spec containers.Spec) (err error) {
	for name, content := range containers.EtcFiles(spec) {
		err = errors.Join(err, writeExactly(filepath.Join(dir, name), []byte(content), 0o444))
	}
	return err
}

// Clear removes the meters, and the files that containers mount.
func (e *Engine) Clear() (err error) {
	for _, m := range e.meters() {
		err = errors.Join(err, e.stopMeter(m, true))
	}
	return errors.Join(err, os.RemoveAll(e.site.dir))
}

// writeExactly gives the file its mode whatever the umask is.
func writeExactly(path string, content []byte, mode fs.FileMode) error {
	if err := os.WriteFile(path, content, mode); err != nil {
		return err
	}
	return os.Chmod(path, mode)
}

func readAgent(path string) ([]byte, error) {
	agent, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("sandbox-agent must be installed beside sandboxd: %w", err)
	}
	program, err := elf.NewFile(bytes.NewReader(agent))
	if err != nil {
		return nil, fmt.Errorf("%s is not a Linux program: %w", path, err)
	}
	for _, segment := range program.Progs {
		if segment.Type == elf.PT_INTERP {
			return nil, fmt.Errorf("%s is dynamically linked, so it would not run in every image; build it with CGO_ENABLED=0", path)
		}
	}
	return agent, nil
}
