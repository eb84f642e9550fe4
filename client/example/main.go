// Command example is a small web backend that runs its users' notebook cells in
// sandboxd, each user as a tenant. See docs/go.md.
package main

import (
	"flag"
	"log"
	"net"
	"net/http"
	"time"

	"github.com/sandboxd/sandboxd/client"
)

func main() {
	listen := flag.String("listen", "127.0.0.1:8000", "the `ADDRESS` to serve on")
	usersFile := flag.String("users", "users.json", "the `FILE` of users, with their tokens and notebooks")
	timeout := flag.Duration("timeout", 30*time.Second, "how long a cell may run")
	enabled := flag.Bool("cells", true, "whether cells may run")
	flag.Parse()

	users, err := loadUsers(*usersFile)
	if err != nil {
		log.Fatal(err)
	}
	listener, err := net.Listen("tcp", *listen)
	if err != nil {
		log.Fatal(err)
	}
	routes := http.NewServeMux()
	routes.Handle("POST /api/v1/notebooks/{notebook_id}/{cell_id}/run",
		&cellRunner{sandboxd: client.New(""), users: users, timeout: *timeout, enabled: *enabled})
	log.Printf("serving on http://%s", listener.Addr())
	log.Fatal((&http.Server{Handler: routes, ReadTimeout: time.Minute}).Serve(listener))
}
