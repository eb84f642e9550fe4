package link

import (
	"bufio"
	"bytes"
	"io"
	"net"
)

// Conn is a connection whose two directions end apart.
type Conn interface {
	net.Conn
	CloseWrite() error
}

// PutBack returns conn as it was before ahead was read from it.
func PutBack(conn Conn, ahead []byte) Conn {
	if len(ahead) == 0 {
		return conn
	}
	return lookAhead{conn, io.MultiReader(bytes.NewReader(ahead), conn)}
}

// Unread returns what reader has taken from its source and not yet given out.
func Unread(reader *bufio.Reader) []byte {
	ahead, _ := reader.Peek(reader.Buffered()) // that much never fails
	return bytes.Clone(ahead)
}

type lookAhead struct {
	Conn
	input io.Reader
}

func (l lookAhead) Read(p []byte) (int, error) { return l.input.Read(p) }
