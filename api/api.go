// Package api holds the wire types and error codes of sandboxd.
//
// Seconds are positive and may be fractional, sizes are bytes, and a mode is an
// octal string. In a request, a zero value is left out and means the default.
// Later releases add fields and values, so tolerate those that you do not know.
package api

// Names that are part of the HTTP protocol.
const (
	// TenantHeader narrows a request to one of the caller's end users.
	TenantHeader = "Sandboxd-Tenant"
	// NDJSON is the media type of streamed replies: one JSON value a line.
	NDJSON = "application/x-ndjson"
	// PortUpgrade is the Upgrade token that turns a request into raw TCP.
	PortUpgrade = "tcp"
)

// MaxBodyBytes is the size limit of a JSON request body.
const MaxBodyBytes = 32 << 20

// KeyUserPrefix and a key's name make the name of the user that the key is. No account's name has a colon.
const KeyUserPrefix = "key:"
