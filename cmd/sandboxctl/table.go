package main

import (
	"bufio"
	"cmp"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/display"
)

// table aligns rows of text. No cell can add a row or a column, or send the terminal an escape.
type table struct {
	out     *bufio.Writer
	aligned *tabwriter.Writer
}

func newTable(w io.Writer, headings ...string) table {
	out := bufio.NewWriter(w)
	t := table{out, tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)}
	t.row(headings...)
	return t
}

// row shows an empty cell as a dash, so that awk still finds the columns.
func (t table) row(cells ...string) {
	shown := make([]string, len(cells))
	for i, cell := range cells {
		shown[i] = cmp.Or(display.Safe(cell), "-")
	}
	_, _ = io.WriteString(t.aligned, strings.Join(shown, "\t")+"\n") // flush reports a failure
}

func (t table) flush() error { return cmp.Or(t.aligned.Flush(), t.out.Flush()) }
