package notebook

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// object is a JSON object whose numbers keep their digits.
type object = map[string]any

// Notebook is a Jupyter notebook. It keeps all that it does not know.
type Notebook struct {
	document object
	code     []codeCell
	// displays has the outputs that a later cell may update, by display id. They are part of the document.
	displays map[string][]object
}

type codeCell struct {
	fields object // part of the document
	number int    // among all of the notebook's cells, from 1
	source string
}

func decodeJSON(data []byte, value any) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if err := decoder.Decode(value); err != nil {
		return err
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return errors.New("more follows its end")
	}
	return nil
}

// at returns what stands at a path of keys, or the zero T.
func at[T any](value any, path ...string) T {
	for _, key := range path {
		fields, _ := value.(object)
		value = fields[key]
	}
	found, _ := value.(T)
	return found
}

// Parse reads a Python notebook of version 4. Its errors are written to follow the file's name.
func Parse(data []byte) (*Notebook, error) {
	var document any
	if len(bytes.TrimSpace(data)) == 0 {
		return nil, errors.New("is empty")
	}
	if err := decodeJSON(data, &document); err != nil {
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			line := 1 + bytes.Count(data[:max(syntax.Offset-1, 0)], []byte("\n"))
			err = fmt.Errorf("line %d: %w", line, err)
		}
		return nil, fmt.Errorf("is not a notebook, since it is not JSON: %w", err)
	}
	version := at[json.Number](document, "nbformat")
	switch version {
	case "4":
	case "":
		return nil, errors.New("is not a notebook: it has no nbformat number")
	default:
		return nil, fmt.Errorf("is in notebook format %.20s, and only version 4 can be run; convert it with `jupyter nbconvert --to notebook`", version)
	}
	language := cmp.Or(at[string](document, "metadata", "kernelspec", "language"), at[string](document, "metadata", "language_info", "name"))
	// Colab gives only the kernel's name. Other languages' kernels are known by theirs.
	name := at[string](document, "metadata", "kernelspec", "name")
	if language == "" && (name == "ir" || strings.HasPrefix(name, "julia")) {
		language = name
	}
	if language != "" && !strings.Contains(strings.ToLower(language), "python") {
		return nil, fmt.Errorf("is a notebook for %.40q, and only Python can be run", language)
	}
	cells := at[[]any](document, "cells")
	if cells == nil {
		return nil, errors.New("is not a notebook: it has no list of cells")
	}
	book := &Notebook{document: at[object](document), displays: map[string][]object{}}
	for i, cell := range cells {
		cellType := at[string](cell, "cell_type")
		switch cellType {
		case "markdown", "raw":
		case "code":
			source, ok := joinLines(at[any](cell, "source"))
			if !ok {
				return nil, fmt.Errorf("has a source in cell %d that is neither text nor a list of lines", i+1)
			}
			book.code = append(book.code, codeCell{at[object](cell), i + 1, strings.ReplaceAll(source, "\r\n", "\n")})
		default: // it may be code, which must not be passed over in silence
			return nil, fmt.Errorf("has the cell_type %.40q in cell %d, which is not code, markdown or raw", cellType, i+1)
		}
	}
	return book, nil
}

func joinLines(source any) (string, bool) {
	lines, isList := source.([]any)
	if !isList {
		lines = []any{source}
	}
	var text strings.Builder
	for _, line := range lines {
		part, ok := line.(string)
		if !ok {
			return "", false
		}
		text.WriteString(part)
	}
	return text.String(), true
}

func (c codeCell) tagged(tag string) bool {
	return slices.Contains(at[[]any](c.fields, "metadata", "tags"), any(tag))
}

func (c codeCell) clear() {
	c.fields["outputs"] = []any{}
	c.fields["execution_count"] = nil
}

// encode writes the layout that Jupyter does: sorted keys, and an indent of one.
func (n *Notebook) encode() (*bytes.Buffer, error) {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", " ")
	err := encoder.Encode(n.document)
	return &encoded, err
}
