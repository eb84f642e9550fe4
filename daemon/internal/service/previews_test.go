package service_test

import (
	"strings"
	"testing"
	"time"

	"github.com/sandboxd/sandboxd/api"
)

const withPreviews = noPool + "listen: {domain: Previews.Test., proxy_port: 8443}"

func nameIn(preview api.Preview) string {
	name, _, _ := strings.Cut(strings.TrimPrefix(preview.URL, "https://"), ".")
	return name
}

func TestAPreviewExpiresAndFreesItsPlace(t *testing.T) {
	simulate(t, withPreviews, func(w world) {
		sandbox := w.sandbox(alice)
		brief := ok(sandbox.CreatePreview(api.PreviewSpec{Port: 80, TTLSeconds: 5}))
		for range 31 {
			ok(sandbox.CreatePreview(api.PreviewSpec{Port: 80}))
		}
		w.wantCode(errOf(sandbox.CreatePreview(api.PreviewSpec{Port: 80})), api.CodeQuotaExceeded)
		w.wantCode(w.sandbox(alice).DeletePreview(brief.ID), api.CodeNotFound)
		found, live := w.Service.FindPreview(nameIn(brief))
		if !live || !strings.HasSuffix(brief.URL, ".previews.test:8443") {
			w.Fatalf("the preview is %+v, and live: %v", brief, live)
		}

		pass(5 * time.Second)

		if _, live := w.Service.FindPreview(nameIn(brief)); live || found.Alive.Err() == nil || len(sandbox.Previews().Previews) != 31 {
			w.Error("the preview has outlived its time, or others have not")
		}
		ok(sandbox.CreatePreview(api.PreviewSpec{Port: 80}))
		sandbox.Delete(w.Context())
		w.wantCode(errOf(sandbox.CreatePreview(api.PreviewSpec{Port: 80})), api.CodeSandboxGone)
	})
}

func TestThereAreNoPreviewsWithoutADomain(t *testing.T) {
	simulate(t, noPool, func(w world) {
		w.wantCode(errOf(w.sandbox(alice).CreatePreview(api.PreviewSpec{Port: 80})), api.CodeForbidden)
	})
}
