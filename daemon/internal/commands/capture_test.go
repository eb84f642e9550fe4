package commands

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/sandboxd/sandboxd/api"
)

func captured(random *rand.Rand, output []byte, limit int, keep api.Keep) (text string, exact []byte, truncated bool) {
	capture := NewCapture(limit, keep)
	for len(output) > 0 {
		n := random.IntN(len(output) + 1)
		capture.Add(output[:n])
		output = output[n:]
	}
	return capture.Kept()
}

func TestCaptureKeepsTheRightBytesHoweverTheyArrive(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		output, limit := make([]byte, 1+random.IntN(60)), 1+random.IntN(40)
		for i := range output {
			output[i] = 0xf8 + byte(random.IntN(8)) // never part of a character
		}
		kept := min(limit, len(output))
		for keep, want := range map[api.Keep][]byte{
			api.KeepHead: output[:kept],
			api.KeepTail: output[len(output)-kept:],
			api.KeepEnds: slices.Concat(output[:kept/2], output[len(output)-(kept-kept/2):]),
		} {
			if _, exact, truncated := captured(random, output, limit, keep); !slices.Equal(exact, want) || truncated != (kept < len(output)) {
				t.Fatalf("keeping %d at the %s of %x gave %x (truncated: %v), want %x", limit, keep, output, exact, truncated, want)
			}
		}
	}
}

func TestCutNeverTurnsTextIntoBinary(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	output := strings.Repeat("aé€😀", 4)
	for limit := 1; limit <= len(output); limit++ {
		for _, keep := range []api.Keep{api.KeepHead, api.KeepTail, api.KeepEnds} {
			text, exact, _ := captured(random, []byte(output), limit, keep)
			if exact != nil || strings.ContainsRune(text, utf8.RuneError) || len(text) > limit || len(text) < limit-6 {
				t.Errorf("keeping %d at the %s gave %q and %x", limit, keep, text, exact)
			}
		}
	}
}
