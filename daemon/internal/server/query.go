package server

import (
	"net/url"
	"slices"
	"strconv"

	"github.com/sandboxd/sandboxd/daemon/internal/service"
)

type paramKind string

const (
	textParam    paramKind = "string"
	textsParam   paramKind = "array" // may be repeated
	booleanParam paramKind = "boolean"
	numberParam  paramKind = "integer" // never negative
)

// param is a query parameter that a route takes.
type param struct {
	name     string
	kind     paramKind
	doc      string
	required bool
}

// parseQuery checks every parameter, so that the getters cannot fail.
func (c *call) parseQuery(params []param) (err error) {
	if c.query, err = url.ParseQuery(c.request.URL.RawQuery); err != nil {
		return invalid("the query is malformed; percent-encode its values")
	}
	for name, values := range c.query {
		i := slices.IndexFunc(params, func(p param) bool { return p.name == name })
		if i < 0 {
			return invalid("%.64q: unknown query parameter", name)
		}
		_, notBoolean := strconv.ParseBool(values[0])
		_, notNumber := strconv.ParseUint(values[0], 10, 63)
		switch kind := params[i].kind; {
		case len(values) > 1 && kind != textsParam:
			return invalid("%s: give it once", name)
		case kind == booleanParam && notBoolean != nil:
			return invalid("%s: must be true or false", name)
		case kind == numberParam && notNumber != nil:
			return invalid("%s: must be a whole number, zero or more", name)
		}
	}
	for _, p := range params {
		if p.required && !c.query.Has(p.name) {
			return invalid("%s: this query parameter is required", p.name)
		}
	}
	return nil
}

func (c *call) text(name, fallback string) string {
	if c.query.Has(name) {
		return c.query.Get(name)
	}
	return fallback
}

func (c *call) flag(name string, fallback bool) bool {
	value, _ := strconv.ParseBool(c.text(name, strconv.FormatBool(fallback)))
	return value
}

func (c *call) number(name string, fallback int64) int64 {
	value, _ := strconv.ParseInt(c.text(name, strconv.FormatInt(fallback, 10)), 10, 64)
	return value
}

// optional returns nil for a parameter that is left out.
func (c *call) optional(name string) *string {
	if !c.query.Has(name) {
		return nil
	}
	return new(c.query.Get(name))
}

// page reads limit and cursor.
func (c *call) page(usual, most int64) (service.Page, error) {
	limit := c.number("limit", usual)
	if limit < 1 || limit > most {
		return service.Page{}, invalid("limit: must be from 1 to %d", most)
	}
	return service.Page{Limit: int(limit), Cursor: c.query.Get("cursor")}, nil
}

func (c *call) filter() service.Filter {
	return service.Filter{Labels: c.query["label"], User: c.optional("user")}
}
