package cells

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
)

func updateOfEarlier(id, text string) string {
	return fmt.Sprintf(`{"type": "update_display_data", "earlier": true, "data": {"text/plain": %q}, "display_id": %q}`, text, id)
}

func TestAResultHasTheLatestUpdateOfEachEarlierDisplayAndThePlacesOfItsOwn(t *testing.T) {
	shown := newOutputs(plenty)
	for _, message := range []string{
		`{"type": "display_data", "display_id": "cleared"}`,
		updateOfEarlier("b", "old"), updateOfEarlier("a", "only"), updateOfEarlier("b", "new"),
		`{"type": "clear_output"}`,
		`{"type": "display_data"}`,
		`{"type": "display_data", "display_id": "own"}`,
		`{"type": "update_display_data", "display_id": "own"}`,
	} {
		shown.addRich([]byte(message), 1)
	}
	var result api.KernelResult

	shown.fill(&result)

	const want = `[{"own":[1]},[{"output_type":"update_display_data","data":{"text/plain":"only"},"metadata":{},"display_id":"a"},` +
		`{"output_type":"update_display_data","data":{"text/plain":"new"},"metadata":{},"display_id":"b"}]]`
	if got, _ := json.Marshal([]any{result.Displays, result.DisplayUpdates}); string(got) != want {
		t.Errorf("displays and updates = %s, want %s", got, want)
	}
}

func TestUpdatesOfEarlierDisplaysKeepToACellsLimitsThroughClearings(t *testing.T) {
	for name, c := range map[string]struct{ bytes, sent, kept int }{
		"many":  {0, maxOutputs + 1, maxOutputs},
		"large": {1 << 20, 33, 31},
	} {
		shown := newOutputs(plenty)
		for i := range c.sent {
			shown.addRich([]byte(updateOfEarlier(fmt.Sprint(i), strings.Repeat("x", c.bytes))), 1)
			shown.clear()
		}
		var result api.KernelResult
		shown.fill(&result)
		if len(result.DisplayUpdates) != c.kept || shown.dropped != outputLimits {
			t.Errorf("%s: kept %d and said %q, want %d and the limits", name, len(result.DisplayUpdates), shown.dropped, c.kept)
		}
	}
}
