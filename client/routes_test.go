package client_test

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"reflect"
	"strings"
	"sync"
	"testing"
)

// It calls every method with made-up arguments, and looks at the requests that arrive.
func TestEveryRouteHasAMethod(t *testing.T) {
	routes := documentedRoutes(t)
	var asked sync.Map
	mux := http.NewServeMux()
	for _, route := range routes {
		mux.HandleFunc(route, func(w http.ResponseWriter, _ *http.Request) {
			asked.Store(route, true)
			w.WriteHeader(http.StatusTeapot)
		})
	}
	c := reflect.ValueOf(fakeDaemon(t, "sock", mux.ServeHTTP))

	for _, method := range c.Methods() {
		var arguments []reflect.Value
		for kind := range method.Type().Ins() {
			arguments = append(arguments, madeUp(t, kind))
		}
		call := method.Call
		if method.Type().IsVariadic() {
			call = method.CallSlice
		}
		for _, result := range call(arguments) {
			if result.Type().CanSeq2() && result.Kind() == reflect.Func {
				for range result.Seq2() { // a stream sends nothing until it is read
					break
				}
			}
		}
	}

	for _, route := range routes {
		if _, ok := asked.Load(route); !ok {
			t.Errorf("no method sends %s", route)
		}
	}
}

// documentedRoutes returns each as a pattern for [http.ServeMux].
func documentedRoutes(t *testing.T) (routes []string) {
	encoded, err := os.ReadFile("../docs/openapi.json")
	if err != nil {
		t.Fatal(err)
	}
	var document struct{ Paths map[string]map[string]any }
	if err := json.Unmarshal(encoded, &document); err != nil || len(document.Paths) == 0 {
		t.Fatalf("the document has %d paths: %v", len(document.Paths), err)
	}
	for path, operations := range document.Paths {
		for method := range operations {
			routes = append(routes, strings.ToUpper(method)+" "+path)
		}
	}
	return routes
}

func madeUp(t *testing.T, kind reflect.Type) reflect.Value {
	switch {
	case kind == reflect.TypeFor[context.Context]():
		return reflect.ValueOf(t.Context())
	case kind == reflect.TypeFor[io.Reader]():
		return reflect.ValueOf(strings.NewReader(""))
	case kind.Kind() == reflect.String:
		return reflect.ValueOf("x").Convert(kind)
	default:
		return reflect.Zero(kind)
	}
}
