package link

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestATimerCountsNoTimeWhileItsClockStandsStill(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var clock Clock
		began := time.Now()
		due, stop := clock.After(10 * time.Second)
		defer stop()
		for range 2 {
			time.Sleep(4 * time.Second)
			clock.Stop()
			time.Sleep(time.Hour)
			clock.Stop()
			clock.Start()
			clock.Start()
		}

		<-due

		if took := time.Since(began); took != 2*time.Hour+10*time.Second {
			t.Errorf("the timer took %v", took)
		}
	})
}
