package api

import "time"

// PreviewSpec asks for a URL that leads to a port on a sandbox's loopback.
type PreviewSpec struct {
	Port       int     `json:"port" minimum:"1" maximum:"65535"`
	TTLSeconds float64 `json:"ttl_seconds,omitempty" minimum:"0" maximum:"604800" doc:"An hour by default. It also ends with its sandbox."`
}

// Preview lets anybody who has its URL reach that port, with HTTP and WebSocket.
type Preview struct {
	ID        string    `json:"id"`
	Port      int       `json:"port"`
	URL       string    `json:"url" doc:"Its host name is the secret."`
	ExpiresAt time.Time `json:"expires_at"`
}

// PreviewList is a sandbox's previews, oldest first.
type PreviewList struct {
	Previews []Preview `json:"previews"`
}
