//go:build integration

package promises_test

import (
	"encoding/json"
	"fmt"
	"path"
	"slices"
)

// document is the part of OpenAPI on which a caller can depend.
type document struct {
	Paths      map[string]map[string]*operation
	Components struct{ Schemas map[string]*schema }
}

type operation struct {
	OperationID string
	Parameters  []parameter
	RequestBody body
	Responses   map[string]*body
}

type parameter struct {
	In, Name string
	Required bool
	Schema   *schema
}

type body struct {
	Required bool
	Content  map[string]*struct{ Schema *schema }
}

type schema struct {
	Ref                              string `json:"$ref"`
	Type                             kinds
	Format, ContentEncoding, Pattern string
	Enum                             []any
	Required                         []string
	Properties                       map[string]*schema
	Items, AdditionalProperties      *schema

	Minimum, ExclusiveMinimum, MinLength, MinItems, MinProperties *float64
	Maximum, ExclusiveMaximum, MaxLength, MaxItems, MaxProperties *float64

	// nothing marks the schema false, which no value fits.
	nothing bool
}

func (s *schema) UnmarshalJSON(data []byte) error {
	var anything bool
	if json.Unmarshal(data, &anything) == nil {
		s.nothing = !anything
		return nil
	}
	type plain schema
	return json.Unmarshal(data, (*plain)(s))
}

// kinds are a schema's types, written as one name or as a list. None means any.
type kinds []string

func (k *kinds) UnmarshalJSON(data []byte) error {
	var one string
	if json.Unmarshal(data, &one) == nil {
		*k = kinds{one}
		return nil
	}
	return json.Unmarshal(data, (*[]string)(k))
}

// direction says who writes a value. A request may accept more than it did, and a reply must promise no less.
type direction string

const (
	request direction = "request"
	reply   direction = "reply"
)

type comparison struct {
	old, today *document
	compared   map[string]bool
	faults     []string
}

// breaks says in what ways a program that was written against old could fail against today.
func breaks(old, today *document) []string {
	c := &comparison{old: old, today: today, compared: map[string]bool{}}
	for name := range old.Components.Schemas {
		c.failIf(today.Components.Schemas[name] == nil, "schema "+name, "is gone")
	}
	for route, methods := range old.Paths {
		for method, was := range methods {
			c.operation(method+" "+route, was, today.Paths[route][method])
		}
	}
	slices.Sort(c.faults)
	return slices.Compact(c.faults)
}

func (c *comparison) failIf(broken bool, where, format string, args ...any) bool {
	if broken {
		c.faults = append(c.faults, where+": "+fmt.Sprintf(format, args...))
	}
	return broken
}

func (c *comparison) operation(where string, was, now *operation) {
	if c.failIf(now == nil, where, "is gone") {
		return
	}
	c.failIf(was.OperationID != now.OperationID, where, "has another operationId")
	c.parameters(where, was.Parameters, now.Parameters)
	c.failIf(now.RequestBody.Required && !was.RequestBody.Required, where+" body", "is newly required")
	c.body(where+" body", request, &was.RequestBody, &now.RequestBody)
	for status, response := range was.Responses {
		c.body(where+" "+status, reply, response, now.Responses[status])
	}
}

func (c *comparison) parameters(where string, was, now []parameter) {
	byName := func(list []parameter) map[string]parameter {
		named := map[string]parameter{}
		for _, one := range list {
			named[where+" "+one.In+" "+one.Name] = one
		}
		return named
	}
	old := byName(was)
	today := byName(now)
	for name, one := range old {
		kept, found := today[name]
		if !c.failIf(!found, name, "is gone") {
			c.schema(name, request, one.Schema, kept.Schema)
		}
	}
	for name, one := range today {
		c.failIf(one.Required && !old[name].Required, name, "is newly required")
	}
}

func (c *comparison) body(where string, way direction, was, now *body) {
	if c.failIf(now == nil, where, "is gone") {
		return
	}
	for mediaType, content := range was.Content {
		kept := now.Content[mediaType]
		if !c.failIf(kept == nil, where+" "+mediaType, "is gone") {
			c.schema(where+" "+mediaType, way, content.Schema, kept.Schema)
		}
	}
}

func (d *document) resolve(s *schema) *schema {
	if s == nil || s.Ref == "" {
		return s
	}
	return d.Components.Schemas[path.Base(s.Ref)]
}

func (c *comparison) schema(where string, way direction, was, now *schema) {
	if was == nil || was.nothing || c.failIf(c.today.resolve(now) == nil, where, "is gone") {
		return
	}
	if was.Ref != "" && was.Ref == now.Ref {
		where = string(way) + " " + path.Base(was.Ref)
		if c.compared[where] {
			return
		}
		c.compared[where] = true
	}
	was = c.old.resolve(was)
	now = c.today.resolve(now)

	c.failIf(was.Format != now.Format || was.ContentEncoding != now.ContentEncoding, where, "has another format")
	for _, kind := range was.Type {
		c.failIf(!slices.Contains(now.Type, kind), where, "lost the type %s", kind)
	}
	for _, value := range was.Enum {
		c.failIf(now.Enum != nil && !slices.Contains(now.Enum, value), where, "lost the value %v", value)
	}
	if way == request {
		c.accepts(where, was, now)
	} else {
		c.promises(where, was, now)
	}
	for name, property := range was.Properties {
		c.schema(where+"."+name, way, property, now.Properties[name])
	}
	c.schema(where+"[]", way, was.Items, now.Items)
	c.schema(where+"{}", way, was.AdditionalProperties, now.AdditionalProperties)
}

// accepts finds what a request could hold, and now cannot.
func (c *comparison) accepts(where string, was, now *schema) {
	c.failIf(now.nothing, where, "is now refused")
	c.failIf(was.Type == nil && now.Type != nil, where, "now takes only %v", now.Type)
	c.failIf(was.Enum == nil && now.Enum != nil, where, "now takes only %v", now.Enum)
	c.failIf(now.Pattern != "" && now.Pattern != was.Pattern, where, "has a new pattern")
	for _, name := range now.Required {
		c.failIf(!slices.Contains(was.Required, name), where+"."+name, "is newly required")
	}
	oldBounds := was.bounds()
	for name, bound := range now.bounds() {
		oldBound, had := oldBounds[name]
		c.failIf(!had || bound < oldBound, where, "has a tighter %s", name)
	}
}

// bounds gives those that are set, with the lower ones negated, so that less is always tighter.
func (s *schema) bounds() map[string]float64 {
	set := map[string]float64{}
	for sign, group := range map[float64]map[string]*float64{
		-1: {"minimum": s.Minimum, "exclusiveMinimum": s.ExclusiveMinimum, "minLength": s.MinLength, "minItems": s.MinItems, "minProperties": s.MinProperties},
		+1: {"maximum": s.Maximum, "exclusiveMaximum": s.ExclusiveMaximum, "maxLength": s.MaxLength, "maxItems": s.MaxItems, "maxProperties": s.MaxProperties},
	} {
		for name, bound := range group {
			if bound != nil {
				set[name] = sign * *bound
			}
		}
	}
	return set
}

// promises finds what a reply was sure to hold, and now is not.
func (c *comparison) promises(where string, was, now *schema) {
	for _, kind := range now.Type {
		c.failIf(was.Type != nil && !slices.Contains(was.Type, kind), where, "may now be %s", kind)
	}
	for _, name := range was.Required {
		c.failIf(!slices.Contains(now.Required, name), where+"."+name, "may now be left out")
	}
}
