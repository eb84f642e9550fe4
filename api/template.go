package api

import "time"

// TemplateSpec asks to save a sandbox's whole filesystem.
type TemplateSpec struct {
	Name string `json:"name" maxLength:"128" doc:"A template that has this name is replaced in one step."`
}

// Template describes a saved filesystem.
type Template struct {
	Name      string    `json:"name"`
	ID        string    `json:"id" doc:"New with each save."`
	Image     string    `json:"image" doc:"The image that it was made from, which a profile must permit."`
	Profile   string    `json:"profile" doc:"Of the sandbox that was saved."`
	SizeBytes int64     `json:"size_bytes" doc:"What it adds to its image, as counted against the quota."`
	CreatedAt time.Time `json:"created_at"`
	User      string    `json:"user"`
	Tenant    string    `json:"tenant"`
}

// TemplateList is one page of templates, by user, tenant and name.
type TemplateList struct {
	Templates  []Template `json:"templates"`
	NextCursor string     `json:"next_cursor,omitempty"`
}

// Fork asks for new sandboxes that start with another's files.
type Fork struct {
	Count   int  `json:"count,omitempty" minimum:"1" maximum:"256" doc:"1 by default."`
	Sandbox Spec `json:"sandbox,omitzero" doc:"Laid over the parent's spec."`
}

// Forked is the sandboxes that a [Fork] has made.
type Forked struct {
	Sandboxes []Sandbox `json:"sandboxes"`
}

// SaveStatus says how far the last save of a sandbox with [Spec.Persist] has come.
type SaveStatus string

// The save statuses. After failed, the template is as it was before.
const (
	SaveSucceeded SaveStatus = "succeeded"
	SavePending   SaveStatus = "pending"
	SaveFailed    SaveStatus = "failed"
)
