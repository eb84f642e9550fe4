package server

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
)

func TestResultWrittenInPiecesDecodesToItself(t *testing.T) {
	for shift := range 9 { // so that a piece ends at each place in a character
		text := strings.Repeat("x", shift) + strings.Repeat("😀\x00\"€", pieceBytes/4)
		want := api.Result{Outcome: api.OutcomeExited, ExitCode: new(3), Stdout: text, Stderr: text[:shift], StdoutBytes: 7}
		if shift%2 == 1 {
			want.StdoutBase64, want.StderrBase64 = []byte(text+"\xff"), []byte{0xfe}
		}
		var written bytes.Buffer
		var got api.Result
		if err := writeInPieces(&written, want); err != nil {
			t.Fatal(err)
		}
		if err := json.Unmarshal(written.Bytes(), &got); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("shifted by %d, the result changed (error: %v)", shift, err)
		}
	}
}

func TestCellWrittenInPiecesIsItsPlainJSON(t *testing.T) {
	text := strings.Repeat("😀\x00\"<€", pieceBytes/4)
	for _, result := range []api.KernelResult{
		{CellResult: api.CellResult{Result: []string{}}, Outputs: []api.CellOutput{}},
		{
			CellResult: api.CellResult{Result: []string{"", text, ""}, Error: new("a\nb"), Stderr: text, Truncated: true, ExitCode: new(1)},
			Outputs: []api.CellOutput{
				{OutputType: api.OutputStream, Name: api.Stdout, Text: text},
				{OutputType: api.OutputDisplayData, Data: map[string]json.RawMessage{"text/html": []byte(`"<b>"`)}},
			},
			ExecutionCount: 2, KernelRestarted: true,
		},
	} {
		var written bytes.Buffer
		p := newPieces(&written)
		p.kernelResult(result)
		err := p.end()
		if want, _ := encode(result); err != nil || !bytes.Equal(written.Bytes(), want) {
			t.Errorf("wrote %.200s (error: %v), want %.200s", &written, err, want)
		}
	}
}
