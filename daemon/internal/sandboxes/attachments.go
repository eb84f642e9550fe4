package sandboxes

import "reflect"

// Attachment is state that belongs to one sandbox, such as its processes or its
// kernel. A sandbox has at most one of each type, and nothing else need keep track of it.
type Attachment interface {
	// Detach lets go of what the state holds. It is called once, after the sandbox has begun to stop, and must not wait.
	Detach()
}

// Attached returns the running sandbox's attachment of type T, having called
// create if it had none. create runs under the sandbox's lock.
func Attached[T Attachment](s *Sandbox, create func() T) (attachment T, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.unusable(); err != nil {
		return attachment, err
	}
	attachment, found := s.attachments[reflect.TypeFor[T]()].(T)
	if !found {
		attachment = create()
		s.keep(attachment)
	}
	return attachment, nil
}

// Take hands the sandbox's attachment of type T, if it has one, over to the caller.
func Take[T Attachment](s *Sandbox) (attachment T, found bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	attachment, found = s.attachments[reflect.TypeFor[T]()].(T)
	delete(s.attachments, reflect.TypeFor[T]())
	return attachment, found
}

// keep needs s.mu.
func (s *Sandbox) keep(attachment Attachment) {
	if s.attachments == nil {
		s.attachments = map[reflect.Type]Attachment{}
	}
	s.attachments[reflect.TypeOf(attachment)] = attachment
}

// detachAll is for a sandbox that is stopping, to which nothing can be attached any more.
func (s *Sandbox) detachAll() {
	s.mu.Lock()
	attachments := s.attachments
	s.attachments = nil
	s.mu.Unlock()
	for _, attachment := range attachments {
		attachment.Detach()
	}
}
