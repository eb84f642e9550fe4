// Not a Go module. This file keeps Go's ./... out of node_modules.
module sdk

go 1.26.0
