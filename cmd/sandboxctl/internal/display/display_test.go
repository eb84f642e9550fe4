package display

import "testing"

func TestSafeShowsControlsAndLeavesWritingAlone(t *testing.T) {
	for text, want := range map[string]string{
		`ü 日本 "q" C:\x �`:       `ü 日本 "q" C:\x �`,
		"\x1b[2J\r\n\t\x7f":     `\x1b[2J\r\n\t\x7f`,
		"\u009b\u202e\u2028":    `\u009b\u202e\u2028`,
		"\xff\x9b cut \xe2\x82": `\xff\x9b cut \xe2\x82`,
	} {
		if got := Safe(text); got != want {
			t.Errorf("Safe(%q) = %s, want %s", text, got, want)
		}
	}
}
