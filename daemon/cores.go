package daemon

import (
	"fmt"
	"os"
	"runtime"
)

// idleCores is how many of the host's cores have nothing to run at this moment. In doubt that is none.
func idleCores() int {
	text, _ := os.ReadFile("/proc/loadavg") // no text gives no answer
	var average float64
	var running int
	if _, err := fmt.Sscanf(string(text), "%f %f %f %d/", &average, &average, &average, &running); err != nil {
		return 0
	}
	others := running - 1 // than the thread that asks
	return max(runtime.NumCPU()-others, 0)
}
