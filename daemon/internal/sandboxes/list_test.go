package sandboxes

import (
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
)

func TestPageEndsAtItsCountOrItsSize(t *testing.T) {
	for labelBytes, want := range map[int]int{1: 1000, 64 << 10: 128, 2 * maxPageBytes: 1} {
		sandbox := api.Sandbox{Labels: map[string]string{"k": strings.Repeat("v", labelBytes-1)}}
		taken := 0
		for left := (room{1000, maxPageBytes}); left.take(sandbox); {
			taken++
		}
		if taken != want {
			t.Errorf("a page holds %d sandboxes with %d bytes of labels, want %d", taken, labelBytes, want)
		}
	}
}
