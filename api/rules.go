package api

// Access is a set of methods that a HostRule allows on every path.
type Access string

// The kinds of access.
const (
	AccessReadOnly  Access = "read-only"
	AccessReadWrite Access = "read-write"
	AccessFull      Access = "full"
)

// HostRule says which HTTP requests a host may be sent. It holds nothing of a key.
type HostRule struct {
	Name             string     `json:"name"`
	Host             string     `json:"host"`
	Access           Access     `json:"access,omitempty"`
	Allow            []Requests `json:"allow,omitempty"`
	Deny             []Requests `json:"deny,omitempty"`
	CredentialHeader string     `json:"credential_header,omitempty" doc:"The header in which the daemon adds a key, over TLS alone."`
}

// Requests are those with one of the methods and a path that the glob matches. What is left out matches all.
type Requests struct {
	Methods []string `json:"methods,omitempty"`
	Path    string   `json:"path,omitempty"`
}
