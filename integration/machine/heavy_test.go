//go:build integration && heavy

package machine_test

import "testing"

func TestHeavyFilesOnADiskDoNotCountAgainstMemory(t *testing.T) {
	t.Parallel()
	spec := onDisk(4 << 30)
	spec.Limits.MemoryBytes = 256 << 20
	box := start(t).Box(spec)

	box.Out(`head -c 2G /dev/zero >big
python3 -c '
import os
for i in range(200000):
    if i % 1000 == 0: os.mkdir(str(i // 1000))
    with open(f"{i // 1000}/{i}", "w") as file: file.write("small")'`)

	box.Want("stat -c %s big; find . -type f | wc -l", "2147483648\n200001")
	// Here, since Docker can take longer over that many files than a daemon that is stopping waits.
	box.Out("rm -r ./*")
}
