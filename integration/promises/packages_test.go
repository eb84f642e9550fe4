//go:build integration

package promises_test

import (
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/integration/rig"
)

func TestEveryExportedGoNameKeepsItsSignature(t *testing.T) {
	const file = "packages.txt"
	eachRelease(t,
		func(t *testing.T, r release) { r.writeLines(t, file, exportedLines(t)) },
		func(t *testing.T, r release) { r.wantLines(t, file, exportedLines(t)) })
}

// exportedLines lists what the public packages export, as the compiler sees it.
func exportedLines(t *testing.T) []string {
	compiled := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
		list := exec.Command("go", "list", "-C", *source, "-export", "-f", "{{.Export}}", path)
		list.Env = append(os.Environ(), "CGO_ENABLED=0")
		return os.Open(rig.Output(t, list))
	})
	var lines []string
	for _, name := range []string{"api", "client"} {
		public, err := compiled.Import("github.com/sandboxd/sandboxd/" + name)
		rig.Check(t, err)
		for _, declared := range public.Scope().Names() {
			if token.IsExported(declared) {
				lines = append(lines, declarationLines(name+"."+declared, public.Scope().Lookup(declared))...)
			}
		}
	}
	return lines
}

func declarationLines(name string, object types.Object) []string {
	switch object := object.(type) {
	case *types.Const:
		return []string{fmt.Sprintf("const %s %s = %s", name, typeText(object.Type()), object.Val().ExactString())}
	case *types.Var:
		return []string{"var " + name + " " + typeText(object.Type())}
	case *types.TypeName:
		return append(shapeLines(name, object.Type().Underlying()), methodLines(name, object.Type())...)
	default:
		return []string{"func " + name + " " + typeText(object.Type())}
	}
}

// shapeLines gives each field of a struct its own line, so that more may come. Any other type must stay whole.
func shapeLines(name string, shape types.Type) []string {
	structure, isStruct := shape.(*types.Struct)
	if !isStruct {
		return []string{"type " + name + " " + typeText(shape)}
	}
	lines := []string{"type " + name + " struct"}
	for field := range structure.Fields() {
		if !field.Exported() {
			continue
		}
		line := "field " + name + "." + field.Name() + " " + typeText(field.Type())
		if field.Embedded() {
			line += " embedded"
		}
		lines = append(lines, line)
	}
	return lines
}

func methodLines(name string, named types.Type) []string {
	var lines []string
	for receiver, of := range map[string]types.Type{name: named, "*" + name: types.NewPointer(named)} {
		for method := range types.NewMethodSet(of).Methods() {
			if method.Obj().Exported() {
				lines = append(lines, "method "+receiver+"."+method.Obj().Name()+" "+typeText(method.Type()))
			}
		}
	}
	return lines
}

// typeText leaves out the names of a function's parameters and results, on which no caller depends.
func typeText(of types.Type) string {
	signature, isFunc := of.(*types.Signature)
	if !isFunc {
		return types.TypeString(of, (*types.Package).Name)
	}
	parameters := tupleText(signature.Params())
	if signature.Variadic() {
		parameters += "..."
	}
	return "func(" + parameters + ") (" + tupleText(signature.Results()) + ")"
}

func tupleText(tuple *types.Tuple) string {
	var texts []string
	for variable := range tuple.Variables() {
		texts = append(texts, typeText(variable.Type()))
	}
	return strings.Join(texts, ", ")
}
