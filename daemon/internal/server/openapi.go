package server

import (
	"cmp"
	"net/http"
	"reflect"
	"regexp"
	"strconv"

	"github.com/danielgtaylor/huma/v2"

	"github.com/sandboxd/sandboxd/api"
)

var pathParam = regexp.MustCompile(`\{(\w+)\}`)

// describe builds the OpenAPI document. Its schemas also validate request
// bodies, so the two cannot drift apart.
//
// huma's own handlers are not used: most routes here stream, upgrade or take
// any Content-Type, and its errors quote request bodies.
func describe(routes []route, version string) *huma.OpenAPI {
	schemas := huma.NewMapRegistry("#/components/schemas/", huma.DefaultSchemaNamer)
	document := &huma.OpenAPI{
		OpenAPI:    "3.1.0",
		Info:       &huma.Info{Title: "sandboxd", Version: version, Description: "Runs untrusted code in hardened containers. Served on a Unix socket, and over the network to callers with a key."},
		Components: &huma.Components{Schemas: schemas, SecuritySchemes: map[string]*huma.SecurityScheme{"key": {Type: "http", Scheme: "bearer"}}},
		// The socket needs none.
		Security: []map[string][]string{{}, {"key": {}}},
	}
	add := func(content map[string]*huma.MediaType, mediaType string, value any) map[string]*huma.MediaType {
		if other, ok := value.(raw); ok {
			content[string(other)] = &huma.MediaType{}
		} else if value != nil {
			content[mediaType] = &huma.MediaType{Schema: schemas.Schema(reflect.TypeOf(value), true, "")}
		}
		return content
	}
	for _, route := range routes {
		status := cmp.Or(route.status, http.StatusOK)
		operation := &huma.Operation{
			Method: route.method, Path: route.path, OperationID: route.id, Summary: route.summary, Parameters: parameters(route),
			Responses: map[string]*huma.Response{
				strconv.Itoa(status): {
					Description: http.StatusText(status),
					Content:     add(add(map[string]*huma.MediaType{}, "application/json", route.reply), api.NDJSON, route.line),
				},
				"default": {Description: "The daemon refused or failed", Content: add(map[string]*huma.MediaType{}, "application/problem+json", api.Error{})},
			},
		}
		if route.body != nil {
			operation.RequestBody = &huma.RequestBody{Content: add(map[string]*huma.MediaType{}, "application/json", route.body)}
		}
		document.AddOperation(operation)
	}
	return document
}

func parameters(route route) []*huma.Param {
	text := &huma.Schema{Type: "string"}
	params := []*huma.Param{{Name: api.TenantHeader, In: "header", Schema: text, Description: "Narrows the request to one of the caller's end users."}}
	for _, match := range pathParam.FindAllStringSubmatch(route.path, -1) {
		params = append(params, &huma.Param{Name: match[1], In: "path", Required: true, Schema: text})
	}
	for _, p := range route.query {
		schema := &huma.Schema{Type: string(p.kind)}
		if p.kind == textsParam {
			schema.Items = text
		}
		params = append(params, &huma.Param{Name: p.name, In: "query", Required: p.required, Description: p.doc, Schema: schema})
	}
	return params
}
