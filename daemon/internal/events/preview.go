package events

import "time"

// Preview is the data of preview.created. It never has the URL.
type Preview struct {
	ID        string    `json:"id"`
	Port      int       `json:"port"`
	ExpiresAt time.Time `json:"expires_at"`
}
