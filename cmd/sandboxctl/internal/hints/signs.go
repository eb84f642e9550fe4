package hints

import (
	"io"
	"net/netip"
	"regexp"
	"slices"
	"strings"
)

// tailBytes is how much of the end of each output is looked at.
const tailBytes = 64 << 10

// complaints are what programs print when they find no resolver, or no route.
var complaints = []string{
	"Temporary failure in name resolution", // glibc, and so Python, pip and ssh
	"Temporary failure resolving",          // apt
	"Could not resolve host",               // curl and git
	"Couldn't resolve host",                // libcurl, in cargo and R
	"unable to resolve host address",       // wget
	"wget: bad address",                    // BusyBox
	"[Errno -3] Try again",                 // Python on musl
	"getaddrinfo EAI_AGAIN",                // Node
	"java.net.UnknownHostException",
	" on 127.0.0.1:53: ", // Go
	" on [::1]:53: ",
	"Network is unreachable",
	"network is unreachable",
	"connect ENETUNREACH",
}

// quietStatuses are those with which a downloader says, even when told to be silent, that it reached no server.
var quietStatuses = map[int]*regexp.Regexp{
	4: regexp.MustCompile(`\bwget\b`),
	6: regexp.MustCompile(`\bcurl\b`),
	7: regexp.MustCompile(`\bcurl\b`),
}

// curlNoSuchHost needs no URL beside it, since the sandbox's own names always resolve.
const curlNoSuchHost = 6

var hostInURL = regexp.MustCompile(`\b(?:https?|ftp)://(?:[^\s/@]*@)?(\[[0-9a-fA-F:.]+\]|[\w.-]+)`)

// wantedNetwork guesses whether a command that ended with status failed for want of a network.
func wantedNetwork(status int, command string, outputs []string) bool {
	if status == 0 {
		return false
	}
	if complains(outputs, complaints) {
		return true
	}
	downloader := quietStatuses[status]
	if downloader == nil || !downloader.MatchString(command) {
		return false
	}
	return status == curlNoSuchHost || namesAnotherHost(command)
}

// complains says whether the end of any output holds any of the phrases.
func complains(outputs, phrases []string) bool {
	for _, output := range outputs {
		end := output[max(len(output)-tailBytes, 0):]
		if slices.ContainsFunc(phrases, func(words string) bool { return strings.Contains(end, words) }) {
			return true
		}
	}
	return false
}

func namesAnotherHost(command string) bool {
	return slices.ContainsFunc(hostInURL.FindAllStringSubmatch(command, -1), func(match []string) bool {
		address, err := netip.ParseAddr(strings.Trim(match[1], "[]"))
		if err != nil {
			return !strings.EqualFold(match[1], "localhost")
		}
		return !address.IsLoopback() && !address.IsUnspecified()
	})
}

// Tails keeps the end of each output that passes through it. The zero Tails is ready, and is for one goroutine.
type Tails struct{ kept []*tail }

// Watch returns a writer that passes all on to w, unchanged.
func (t *Tails) Watch(w io.Writer) io.Writer {
	end := new(tail)
	t.kept = append(t.kept, end)
	return io.MultiWriter(w, end)
}

// Texts gives the end of each watched output.
func (t *Tails) Texts() []string {
	var texts []string
	for _, end := range t.kept {
		texts = append(texts, string(*end))
	}
	return texts
}

// tail holds at least the last tailBytes that were written, and at most twice that.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	added := p[max(len(p)-tailBytes, 0):]
	if len(*t)+len(added) > 2*tailBytes {
		*t = slices.Delete(*t, 0, len(*t)+len(added)-tailBytes)
	}
	*t = append(*t, added...)
	return len(p), nil
}
