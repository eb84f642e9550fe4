package cells

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/sandboxd/sandboxd/api"
)

var exited = api.Result{Outcome: api.OutcomeExited, ExitCode: new(0)}

func plenty(int64) error { return nil }

func TestTextKeepsTheWholeCharactersThatFit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		printed, limit := rapid.String().Draw(t, "printed"), rapid.IntRange(1, 40).Draw(t, "limit")
		stream, streamed := text{limit: int64(limit)}, ""
		for chunk := range slices.Chunk([]byte(printed), rapid.IntRange(1, 9).Draw(t, "read")) {
			streamed += stream.add(chunk)
		}
		streamed += stream.end()

		want := printed[:min(limit, len(printed))]
		for !utf8.ValidString(want) {
			want = want[:len(want)-1]
		}
		if streamed != want || stream.kept.String() != want || stream.truncated() != (len(printed) > limit) {
			t.Fatalf("streamed %q and kept %q, truncated %v; want %q", streamed, stream.kept.String(), stream.truncated(), want)
		}
	})
}

func TestResultIsThePrintedLines(t *testing.T) {
	for printed, want := range map[string][]string{
		"": {}, "\n": {""}, "a\n\nb": {"a", "", "b"}, "a\r\nb\n": {"a", "b"}, "a\rb\n": {"a\rb"}, "\xffa\xe2\x82": {"\uFFFDa\uFFFD"},
	} {
		heard := newTranscript(api.Cell{}, nil)
		heard.hear(kindStdout, []byte(printed))
		if got := heard.result(exited); !slices.Equal(got.Result, want) || got.Result == nil || got.Error != nil {
			t.Errorf("%q gave %+v, want %q", printed, got, want)
		}
	}
}

func TestAKernelCannotMakeTheDaemonHoldMoreThanTheLimits(t *testing.T) {
	display := func(data string) []byte { return []byte(`{"type": "display_data", "data": {` + data + `}}`) }
	var manyTypes []string
	for i := range maxMediaTypes + 1 {
		manyTypes = append(manyTypes, fmt.Sprintf(`"%d": 0`, i))
	}
	for name, c := range map[string]struct {
		kind           kind
		message        []byte
		times          int
		outputs, lines int
	}{
		"many outputs":      {kindOutput, display(""), maxOutputs + 1, maxOutputs, 0},
		"large outputs":     {kindOutput, display(`"a": "` + strings.Repeat("x", 1<<20) + `"`), 33, 31, 0},
		"many media types":  {kindOutput, display(strings.Join(manyTypes, ",")), 1, 0, 0},
		"a long traceback":  {kindOutput, []byte(`{"type": "error", "traceback": "` + strings.Repeat(`\n`, maxErrorBytes) + `"}`), 1, 0, 0},
		"text as an output": {kindOutput, []byte(`{"type": "stream"}`), 1, 0, 0},
		"not UTF-8":         {kindOutput, display("\"a\": \"\xff\""), 1, 0, 0},
		"not JSON":          {kindOutput, []byte("{"), 1, 0, 0},
		"many lines":        {kindStdout, bytes.Repeat([]byte("\n"), maxLines/2+1), 3, 1, maxLines},
	} {
		heard := newTranscript(api.Cell{MaxOutputBytes: 32 << 20}, newOutputs(plenty))
		for range c.times {
			heard.hear(c.kind, c.message)
		}
		result := heard.result(exited)
		if outputs := len(heard.outputs.shown.entries); outputs != c.outputs || len(result.Result) != c.lines || !result.Truncated || !strings.Contains(*result.Error, "truncated") {
			t.Errorf("%s: %d outputs and %d lines, truncated %v; want %d and %d, marked", name, outputs, len(result.Result), result.Truncated, c.outputs, c.lines)
		}
	}
}

func TestUpdatesAndClearsAreStreamedAsTheyComeAndAppliedInTheResult(t *testing.T) {
	heard := newTranscript(api.Cell{}, newOutputs(plenty))
	heard.outputs.takeUnsent()
	heard.hear(kindStdout, []byte("gone"))
	for _, message := range []string{
		`{"type": "clear_output", "wait": true}`,
		`{"type": "display_data", "data": {"text/plain": "0%"}, "display_id": "bar"}`,
		`{"type": "update_display_data", "data": {"text/plain": "100%"}, "display_id": "bar"}`,
		`{"type": "clear_output", "wait": true}`, // nothing follows, so nothing goes
	} {
		heard.hear(kindOutput, []byte(message))
	}

	var streamed []api.OutputType
	for _, output := range heard.outputs.takeUnsent() {
		streamed = append(streamed, output.OutputType)
	}
	if want := []api.OutputType{api.OutputStream, api.OutputClear, api.OutputDisplayData, api.OutputUpdate}; !slices.Equal(streamed, want) {
		t.Errorf("streamed %v, want %v", streamed, want)
	}
	const want = `[{"output_type":"display_data","data":{"text/plain":"100%"},"metadata":{}}]`
	if got, _ := json.Marshal(heard.outputs.shown.outputs()); string(got) != want {
		t.Errorf("outputs = %s, want %s", got, want)
	}
}

func TestACellEndsOnlyOnceBothPipesHaveAndTakesNothingLater(t *testing.T) {
	heard := newTranscript(api.Cell{}, newOutputs(plenty))
	for _, k := range []kind{kindBegun, kindBegun, kindDone, kindDone, kindStderr} {
		if heard.hear(k, []byte("{}")); isClosed(heard.done) {
			t.Fatalf("done after %c", k)
		}
	}
	for _, k := range []kind{kindFlushed, kindFlushed, kindStdout} {
		heard.hear(k, []byte("late"))
	}
	if result := heard.result(exited); !isClosed(heard.done) || result.Stderr != "{}" || len(result.Result) > 0 {
		t.Errorf("done = %v, result = %+v", isClosed(heard.done), result)
	}
}

func TestOutputsPastTheCallersBuffersAreDroppedAndNamed(t *testing.T) {
	left := int64(2500)
	heard := newTranscript(api.Cell{}, newOutputs(func(bytes int64) error {
		if bytes > left {
			return errors.New("full")
		}
		left -= bytes
		return nil
	}))
	for range 3 {
		heard.hear(kindOutput, []byte(`{"type": "display_data", "data": {"a": "`+strings.Repeat("x", 1000)+`"}}`))
	}
	if result, shown := heard.result(exited), len(heard.outputs.shown.entries); shown != 2 || !result.Truncated || !strings.Contains(*result.Error, "buffers") {
		t.Errorf("%d outputs and %+v, want 2 and the reason", shown, result)
	}
}
