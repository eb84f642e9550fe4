// Command pause holds a pod's namespaces in the private cluster, which can pull no image for that.
package main

import "time"

func main() {
	for {
		time.Sleep(time.Hour)
	}
}
