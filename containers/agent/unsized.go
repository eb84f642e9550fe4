package agent

import (
	"errors"
	"io"
	"net"

	"golang.org/x/sync/semaphore"

	"github.com/sandboxd/sandboxd/api"
)

const (
	// maxUnsizedBytes bounds a file that holds more than its size says, as in /proc.
	maxUnsizedBytes = 4 << 20
	// unsizedPiece is a round number, since some of those files refuse a read of an odd length.
	unsizedPiece = 8 << 10
)

// unsizedContent is a file that is read to its end before any of it is sent. The daemon
// cannot know its size, so all but its first piece comes out of room that the agent keeps.
type unsizedContent struct {
	room   *semaphore.Weighted
	taken  int64
	pieces net.Buffers
	size   int64
}

// readFrom stops a piece past maxUnsizedBytes.
func (u *unsizedContent) readFrom(file io.Reader) error {
	for {
		piece := make([]byte, unsizedPiece)
		n, err := io.ReadFull(file, piece)
		u.pieces = append(u.pieces, piece[:n])
		u.size += int64(n)
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return nil
		}
		if err != nil || u.size > maxUnsizedBytes {
			return err
		}
		if !u.room.TryAcquire(unsizedPiece) {
			return api.Errorf(api.CodeConflict, "the sandbox's memory has no room to read more files of unknown size at once; try again")
		}
		u.taken += unsizedPiece
	}
}

func (u *unsizedContent) release() { u.room.Release(u.taken) }
