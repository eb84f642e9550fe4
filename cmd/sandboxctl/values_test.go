package main

import (
	"fmt"
	"math"
	"strconv"
	"testing"

	"github.com/spf13/pflag"
)

// A value that is accepted is above zero and in range, and its printed form means the same. One that is refused changes nothing.
func FuzzFlagValue(f *testing.F) {
	for _, seed := range []string{"512MiB", "0.5g", "1h30m", "7d", "12 h", "2", "0", "-1", "NaN", "Inf", "1e400", "0x1p-2", "0.1b", "5md", "9223372036854775807", ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for most, fresh := range map[float64]func() pflag.Value{
			1 << 56:       func() pflag.Value { return new(sizeValue) },
			1e9:           func() pflag.Value { return new(secondsValue) },
			1e6:           func() pflag.Value { return new(cpusValue) },
			math.MaxInt64: func() pflag.Value { return new(countValue) },
		} {
			value := fresh()
			if value.Set(text) != nil {
				if value.String() != "0" {
					t.Errorf("%T refused %q, and is now %s", value, text, value)
				}
				continue
			}
			number, err := strconv.ParseFloat(value.String(), 64)
			inRange := number > 0 && number <= most
			if err != nil || !inRange {
				t.Errorf("%T read %q as %s", value, text, value)
			}
			again := fresh()
			err = again.Set(value.String())
			if err != nil || again.String() != value.String() {
				t.Errorf("%T read %q as %s, and that as %s (%v)", value, text, value, again, err)
			}
		}
	})
}

// A whole number with a unit is exactly their product, or is refused because that is out of range.
func FuzzFlagUnits(f *testing.F) {
	for _, seed := range []uint64{0, 1, 512, 11574, 11575, 1e9, 1 << 16, 1<<16 + 1, math.MaxUint64} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, count uint64) {
		count %= 1 << 53 // numbers are read as float64, which rounds larger ones
		for unit, bytes := range map[string]uint64{"": 1, "b": 1, "k": 1 << 10, "MB": 1 << 20, " GiB": 1 << 30, "t": 1 << 40} {
			var size sizeValue
			err := size.Set(fmt.Sprint(count, unit))
			fits := count > 0 && count <= 1<<56/bytes
			if fits != (err == nil) || fits && uint64(size) != count*bytes {
				t.Errorf("%d%s is %d bytes (%v)", count, unit, size, err)
			}
		}
		for unit, seconds := range map[string]uint64{"": 1, "s": 1, "m": 60, " h": 3600, "d": 86400} {
			var span secondsValue
			err := span.Set(fmt.Sprint(count, unit))
			fits := count > 0 && count <= 1e9/seconds
			if fits != (err == nil) || fits && float64(span) != float64(count*seconds) {
				t.Errorf("%d%s is %v seconds (%v)", count, unit, span, err)
			}
		}
	})
}
