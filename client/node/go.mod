// Not a Go module. This file keeps Go's ./... out of node_modules, where some packages bring Go source.
module node

go 1.26.0
