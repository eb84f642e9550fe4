package api

import "time"

// Pull is an image on its way from a registry, for which a sandbox waits.
type Pull struct {
	Image           string    `json:"image" doc:"The normalised name, with its tag or digest."`
	State           PullState `json:"state" enum:"queued,pulling"`
	Layers          int       `json:"layers" doc:"How many the host lacked."`
	LayersDone      int       `json:"layers_done" doc:"How many of those are downloaded and unpacked."`
	DownloadedBytes int64     `json:"downloaded_bytes"`
	TotalBytes      int64     `json:"total_bytes" doc:"Of the layers whose download has begun, so it can grow."`
	CreatedAt       time.Time `json:"created_at"`
}

// PullState says whether a pull has begun.
type PullState string

// The states of a pull. One that has ended is not listed.
const (
	PullQueued  PullState = "queued"
	PullPulling PullState = "pulling"
)

// PullList is all the pulls that a caller waits for, oldest first.
type PullList struct {
	Pulls []Pull `json:"pulls"`
}
