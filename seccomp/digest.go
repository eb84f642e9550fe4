package seccomp

import (
	"runtime"
	"sync"

	"github.com/sandboxd/sandboxd/api"
)

var (
	usualDigest  = nativeDigest(Encode)
	writerDigest = nativeDigest(EncodeWithoutSetID)
)

func nativeDigest(encode func(goarch string) (text, digest string, err error)) func() string {
	return sync.OnceValue(func() string {
		_, digest, _ := encode(runtime.GOARCH) // no engine starts on an architecture that has no policy
		return digest
	})
}

// DigestFor names the policy that goes with a project, which may be nil.
func DigestFor(project *api.Project) string {
	if project != nil && project.Writable {
		return writerDigest()
	}
	return usualDigest()
}
