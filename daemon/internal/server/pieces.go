package server

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"io"
	"unicode/utf8"

	"github.com/sandboxd/sandboxd/api"
)

// pieceBytes is how much of an output is encoded at a time.
const pieceBytes = 256 << 10

// pieces writes one line of JSON without holding it: escaped, an output can be six times its size.
type pieces struct {
	out     *bufio.Writer // it keeps its first error for Flush
	piece   bytes.Buffer
	encoder *json.Encoder
	err     error
}

func newPieces(w io.Writer) *pieces {
	p := &pieces{out: bufio.NewWriter(w)}
	p.encoder = json.NewEncoder(&p.piece)
	p.encoder.SetEscapeHTML(false)
	return p
}

func (p *pieces) raw(text string) { _, _ = p.out.WriteString(text) }

// inside writes a string's or an object's JSON without the quotes or braces around it.
func (p *pieces) inside(value any) {
	p.piece.Reset()
	if p.err = cmp.Or(p.err, p.encoder.Encode(value)); p.err == nil {
		_, _ = p.out.Write(p.piece.Bytes()[1 : p.piece.Len()-len("}\n")])
	}
}

func (p *pieces) text(text string) {
	p.raw(`"`)
	for text != "" {
		end := min(len(text), pieceBytes)
		for end < len(text) && !utf8.RuneStart(text[end]) {
			end++
		}
		p.inside(text[:end])
		text = text[end:]
	}
	p.raw(`"`)
}

func writeList[T any](p *pieces, items []T, write func(T)) {
	p.raw("[")
	for i, item := range items {
		if i > 0 {
			p.raw(",")
		}
		write(item)
	}
	p.raw("]")
}

func (p *pieces) end() error {
	p.raw("\n")
	return cmp.Or(p.err, p.out.Flush())
}

// hidden is the type of a field that takes an embedded struct's field of the same name out of the JSON.
type hidden *struct{}

// writeInPieces writes a command's Result.
func writeInPieces(w io.Writer, result api.Result) error {
	p := newPieces(w)
	p.raw("{")
	for _, stream := range []struct {
		name, text string
		exact      []byte
	}{{"stdout", result.Stdout, result.StdoutBase64}, {"stderr", result.Stderr, result.StderrBase64}} {
		p.raw(`"` + stream.name + `":`)
		p.text(stream.text)
		if stream.exact != nil {
			p.raw(`,"` + stream.name + `_base64":"`)
			encoder := base64.NewEncoder(base64.StdEncoding, p.out)
			_, _ = encoder.Write(stream.exact)
			_ = encoder.Close()
			p.raw(`"`)
		}
		p.raw(",")
	}
	result.StdoutBase64, result.StderrBase64 = nil, nil
	p.inside(struct {
		api.Result
		Stdout hidden `json:"stdout,omitempty"`
		Stderr hidden `json:"stderr,omitempty"`
	}{Result: result})
	p.raw("}")
	return p.end()
}

// cellFields writes a CellResult without its braces.
func (p *pieces) cellFields(result api.CellResult) {
	p.raw(`"result":`)
	writeList(p, result.Result, p.text)
	if p.raw(`,"error":`); result.Error == nil {
		p.raw("null")
	} else {
		p.text(*result.Error)
	}
	p.raw(`,"stderr":`)
	p.text(result.Stderr)
	p.raw(",")
	p.inside(struct {
		api.CellResult
		Result hidden `json:"result,omitempty"`
		Error  hidden `json:"error,omitempty"`
		Stderr hidden `json:"stderr,omitempty"`
	}{CellResult: result})
}

func (p *pieces) cellResult(result api.CellResult) {
	p.raw("{")
	p.cellFields(result)
	p.raw("}")
}

func (p *pieces) kernelResult(result api.KernelResult) {
	p.raw("{")
	p.cellFields(result.CellResult)
	p.raw(`,"outputs":`)
	writeList(p, result.Outputs, p.cellOutput)
	p.raw(",")
	p.inside(struct {
		ExecutionCount  int  `json:"execution_count"`
		KernelRestarted bool `json:"kernel_restarted"`
	}{result.ExecutionCount, result.KernelRestarted})
	p.raw("}")
}

// cellOutput encodes rich data whole, since that is JSON already and does not grow.
func (p *pieces) cellOutput(output api.CellOutput) {
	text := output.Text
	output.Text = ""
	p.raw("{")
	if p.inside(output); text != "" {
		p.raw(`,"text":`)
		p.text(text)
	}
	p.raw("}")
}
