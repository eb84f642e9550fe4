package server

import (
	"bytes"
	"iter"
)

// These look at JSON where it lies. Unfolded, a body can take a hundred times its size.

// punctuation yields the place of each comma, colon, bracket and brace that is outside a string.
func punctuation(text []byte) iter.Seq2[int, byte] {
	return func(yield func(int, byte) bool) {
		for i := 0; i < len(text); i++ {
			switch char := text[i]; char {
			case '"':
				i = stringEnd(text, i)
			case ',', ':', '[', ']', '{', '}':
				if !yield(i, char) {
					return
				}
			}
		}
	}
}

// stringEnd returns the place of the quote that closes the string which opens at start, or else the text's end.
func stringEnd(text []byte, start int) int {
	for at := start + 1; ; at++ {
		next := bytes.IndexByte(text[at:], '"')
		if next < 0 {
			return len(text)
		}
		at += next
		backslashes := at - len(bytes.TrimRight(text[:at], `\`))
		if backslashes%2 == 0 {
			return at
		}
	}
}

// measure counts the values in any text, and finds how deep they nest. Each comma and opening starts a value.
func measure(text []byte) (values, deepest int) {
	depth := 0
	for _, char := range punctuation(text) {
		switch char {
		case '[', '{':
			values++
			depth++
			deepest = max(deepest, depth)
		case ']', '}':
			depth--
		case ',':
			values++
		}
	}
	return values, deepest
}

// members yields each key and value of a valid object as they are written, or each value of a valid array with a nil key.
func members(container []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		var key []byte
		depth := 0
		start := 1
		for at, char := range punctuation(container) {
			if char == '[' || char == '{' {
				depth++
				continue
			}
			if depth == 1 {
				part := bytes.TrimSpace(container[start:at])
				start = at + 1
				if char == ':' {
					key = part
				} else if len(part) > 0 && !yield(key, part) {
					return
				}
			}
			if char == ']' || char == '}' {
				depth--
			}
		}
	}
}
