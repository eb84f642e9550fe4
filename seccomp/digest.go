package seccomp

import (
	"runtime"
	"sync"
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

// DigestFor names the policy that a sandbox gets, which is narrower if its files reach the host's disk.
func DigestFor(writesToHost bool) string {
	if writesToHost {
		return writerDigest()
	}
	return usualDigest()
}
