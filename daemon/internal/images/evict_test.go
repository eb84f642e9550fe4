package images_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/containers/fake"
	"github.com/sandboxd/sandboxd/daemon/internal/images"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/store/storetest"
)

// large alone is past the cap.
var large = containers.Image{ID: "sha256:large", SizeBytes: 3 << 20}

func TestTheLeastRecentlyUsedGoesFirstEvenAfterARestart(t *testing.T) {
	simulate(t, patterns+twoImages, func(r *rig) {
		r.use("acme/a", "acme/b", "acme/a")
		r.wantOnHost(map[string]bool{"acme/a": true, "acme/b": true})
		r.stop()
		r.open()

		r.use("acme/c")

		r.wantOnHost(map[string]bool{"acme/a": true, "acme/b": false, "acme/c": true})
		r.reload(patterns + "quotas: {pulled_images: 1MiB}")
		r.wantOnHost(map[string]bool{"acme/a": false, "acme/c": true})
	})
}

func TestOnlyWhatWeBroughtAndNobodyClaimsIsRemoved(t *testing.T) {
	for name, before := range map[string]func(r *rig){
		"it was there under that name": func(r *rig) { r.engine.Tag("acme/x", large) },
		"it was there under no name": func(r *rig) {
			r.engine.Tag("theirs", large)
			r.engine.Tag("theirs", containers.Image{})
		},
		"it was pulled as listed": func(r *rig) {
			r.engine.Publish("listed/a", large, nil)
			r.use("listed/a")
			r.reload("profiles: {default: {images: ['acme/*', 'listed/*']}}\n" + twoImages)
		},
		"it was tagged since": func(r *rig) {
			defer r.ask(alice, "acme/x").wait().release()
			r.engine.Tag("acme/x:mine", large)
		},
		"it was tagged during its removal": func(r *rig) {
			r.engine.Use(func(_ context.Context, call fake.Call, _ string) error {
				if call == fake.RemoveImage {
					r.engine.Tag("mine", large)
				}
				return nil
			})
		},
		"it was listed since": func(r *rig) {
			defer r.ask(alice, "acme/x").wait().release()
			r.reload("profiles: {default: {images: ['acme/*']}, other: {image: acme/x}}\n" + twoImages)
		},
		"somebody pulled it after our pull was cancelled": func(r *rig) {
			r.engine.Stall(fake.Pull)
			r.ask(alice, "acme/x").leave()
			pass(time.Second)
			r.engine.Use(nil)
			r.engine.Tag("acme/x", large)
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, patterns+twoImages, func(r *rig) {
				r.engine.Publish("acme/x", large, nil)
				before(r)
				r.use("acme/x")
				pass(time.Minute)

				r.use("acme/a", "acme/b")

				r.wantOnHost(map[string]bool{large.ID: true, "acme/a": true, "acme/b": true})
			})
		})
	}
}

func TestAnImageStaysFromItsLookupUntilItsContainerHasGone(t *testing.T) {
	simulate(t, patterns+twoImages, func(r *rig) {
		r.engine.Publish("acme/x", large, nil)
		w := r.ask(alice, "acme/x").wait()
		r.wantOnHost(map[string]bool{"acme/x": true})

		r.engine.Use(func(_ context.Context, call fake.Call, _ string) error {
			if call == fake.Start {
				return fake.ErrDown
			}
			return nil
		})
		_, _ = r.engine.Start(r.Context(), containers.Spec{SandboxID: "sb", ImageID: w.image.ID})
		w.release()
		r.wantOnHost(map[string]bool{"acme/x": true})

		r.check(r.engine.Remove(r.Context(), "sb"))
		r.wantOnHost(map[string]bool{"acme/x": false})
	})
}

func TestACallerWhoComesDuringARemovalGetsTheImageAgain(t *testing.T) {
	simulate(t, patterns+twoImages, func(r *rig) {
		r.engine.Publish("acme/x", large, nil)
		resume := r.engine.Stall(fake.RemoveImage)
		r.use("acme/x")
		pass(time.Minute)

		w := r.ask(bob, "acme/x")
		r.use("sandboxd/base") // other images do not wait
		resume()

		r.check(w.wait().err)
		r.wantOnHost(map[string]bool{"acme/x": true})
		w.release()
		r.wantOnHost(map[string]bool{"acme/x": false})
	})
}

func TestAnImageCountsOnceAndOnlyWhileItIsThere(t *testing.T) {
	simulate(t, patterns+twoImages, func(r *rig) {
		twin := containers.Image{ID: "sha256:twin", SizeBytes: 1 << 20}
		r.engine.Publish("acme/x:1", twin, nil)
		r.engine.Publish("acme/y:2", twin, nil)
		r.use("acme/x:1", "acme/y:2", "acme/a")
		byHand, err := r.engine.FindImage(r.Context(), "acme/a")
		r.check(err)
		r.check(r.engine.RemoveImage(r.Context(), byHand))

		r.use("acme/b")
		r.wantOnHost(map[string]bool{"acme/x:1": true, "acme/y:2": true})

		r.use("acme/c")
		r.wantOnHost(map[string]bool{twin.ID: false, "acme/b": true, "acme/c": true})
	})
}

func TestAnImageThatCannotBeRemovedDoesNotSaveTheRest(t *testing.T) {
	simulate(t, patterns+twoImages, func(r *rig) {
		r.engine.Use(func(_ context.Context, call fake.Call, id string) error {
			if call == fake.RemoveImage && id == "sha256:acme/a:latest" {
				return fake.Refusal("it is stuck")
			}
			return nil
		})

		r.use("acme/a", "acme/b", "acme/c")

		r.wantOnHost(map[string]bool{"acme/a": true, "acme/b": false, "acme/c": true})
	})
}

func TestAPullThatEndsJustAsItIsCancelledStillCounts(t *testing.T) {
	simulate(t, patterns+twoImages, func(r *rig) {
		r.engine.Publish("acme/x", large, nil)
		r.engine.Use(func(ctx context.Context, call fake.Call, _ string) error {
			if call == fake.Pull {
				<-ctx.Done()
			}
			return nil
		})

		r.ask(alice, "acme/x").leave()

		r.wantOnHost(map[string]bool{"acme/x": false})
		if removals := r.engine.Calls(fake.RemoveImage); removals != 1 {
			r.Errorf("%d removals, want 1", removals)
		}
	})
}

func TestAPullIsOnDiskBeforeAnybodyGetsItsImage(t *testing.T) {
	simulate(t, patterns+twoImages, func(r *rig) {
		r.engine.Publish("acme/x", large, nil)
		r.check(r.ask(alice, "acme/x").wait().err)
		asKilled, err := os.ReadFile(r.path)
		r.check(err)
		r.stop()
		r.check(os.WriteFile(r.path, asKilled, 0o600))

		r.open()

		r.wantOnHost(map[string]bool{"acme/x": false})
	})
}

func TestVersion1OfTheLedgerOpensAndNoOtherDoes(t *testing.T) {
	pulled := map[string]string{
		"sha256:old": `{"names":["acme/old:1"],"size_bytes":2097152,"used_at":"1999-01-01T00:00:00Z"}`,
		"sha256:new": `{"names":["acme/new:1"],"size_bytes":2097152,"used_at":"1999-01-02T00:00:00Z"}`,
	}
	simulate(t, patterns+twoImages, func(r *rig) {
		r.stop()
		r.engine.Tag("acme/old:1", containers.Image{ID: "sha256:old"})
		r.engine.Tag("acme/new:1", containers.Image{ID: "sha256:new"})
		r.path = storetest.Write(r.T, map[string]map[string]string{"meta": {"version": "1"}, "pulled": pulled})
		r.open()
		r.wantOnHost(map[string]bool{"acme/old:1": false, "acme/new:1": true})
	})
	for advice, buckets := range map[string]map[string]map[string]string{
		"upgrade sandboxd": {"meta": {"version": "2"}, "pulled": pulled},
		"move it away":     {"meta": {"version": "1"}, "pulled": {"sha256:a": "{"}},
	} {
		if _, err := images.Open(storetest.Write(t, buckets), images.Options{}); err == nil || !strings.Contains(err.Error(), advice) {
			t.Errorf("Open() = %v, want %q", err, advice)
		}
	}
}

// Callers come and go at random, on an engine that takes its time, under a cap that is far too small.
func TestNoHeldImageIsEverMissingAndTheCapHoldsInTheEnd(t *testing.T) {
	const kinds = 6
	for seed := range uint64(4) {
		simulate(t, patterns+twoImages, func(r *rig) {
			var mu sync.Mutex
			random := rand.New(rand.NewPCG(seed, 0))
			draw := func(n int) int {
				mu.Lock()
				defer mu.Unlock()
				return random.IntN(n)
			}
			moment := func() time.Duration { return time.Duration(draw(2000)) * time.Millisecond }
			r.engine.Use(func(context.Context, fake.Call, string) error {
				time.Sleep(moment() / 4)
				return nil
			})
			var callers sync.WaitGroup
			for uid := range uint32(3) {
				callers.Go(func() {
					for range 25 {
						plan, _ := policy.NewPlan(r.config.Load().Profiles, policy.User(uid), api.Spec{Image: fmt.Sprint("acme/a", draw(kinds))})
						ctx, cancel := context.WithTimeout(r.Context(), 2*moment())
						image, release, err := r.Get(ctx, plan)
						if err == nil {
							time.Sleep(moment())
							if !r.has(image.ID) {
								r.Errorf("seed %d: %s went while it was held", seed, image.ID)
							}
							release()
						} else if ctx.Err() == nil {
							r.Errorf("seed %d: Get() = %v", seed, err)
						}
						cancel()
					}
				})
			}
			callers.Wait()
			pass(time.Minute)

			left := 0
			for i := range kinds {
				if r.has(fmt.Sprint("acme/a", i)) {
					left++
				}
			}
			if left != 2 || r.engine.Calls(fake.RemoveImage) < kinds {
				r.Errorf("seed %d: %d images are left after %d removals, want 2", seed, left, r.engine.Calls(fake.RemoveImage))
			}
		})
	}
}
