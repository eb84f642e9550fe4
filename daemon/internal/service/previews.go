package service

import (
	"cmp"
	"fmt"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/events"
	"github.com/sandboxd/sandboxd/daemon/internal/previews"
)

const defaultPreviewTTL = time.Hour

// CreatePreview makes a URL that leads to a port of the sandbox. Nothing need listen there yet.
func (s Sandbox) CreatePreview(spec api.PreviewSpec) (api.Preview, error) {
	service := s.call.service
	if listen := service.options.Config().Listen; listen == nil || listen.Domain == "" {
		return api.Preview{}, api.Errorf(api.CodeForbidden, "this daemon serves no previews; ask an admin to set listen.domain, or use `sandboxctl forward`")
	}
	lease, err := s.sandbox.Keep()
	if err != nil {
		return api.Preview{}, err
	}
	defer lease.Release()
	ttl := cmp.Or(time.Duration(spec.TTLSeconds*float64(time.Second)), defaultPreviewTTL)
	preview, err := service.previews.Add(s.sandbox.Context(), s.sandbox.Owner(), s.sandbox.ID, uint16(spec.Port), ttl)
	if err != nil {
		return api.Preview{}, err
	}
	service.options.Events.Emit(events.About(preview.Owner, preview.SandboxID), api.EventPreviewCreated,
		events.Preview{ID: preview.ID, Port: spec.Port, ExpiresAt: preview.ExpiresAt})
	return service.describePreview(preview), nil
}

// Previews lists the sandbox's previews.
func (s Sandbox) Previews() api.PreviewList {
	list := api.PreviewList{Previews: []api.Preview{}}
	for _, preview := range s.call.service.previews.Of(s.sandbox.ID) {
		list.Previews = append(list.Previews, s.call.service.describePreview(preview))
	}
	return list
}

// DeletePreview revokes a preview, and ends the connections that came through it.
func (s Sandbox) DeletePreview(id string) error {
	return s.call.service.previews.Revoke(s.sandbox.ID, id)
}

// FindPreview needs no principal: the name is the visitor's proof.
func (s *Service) FindPreview(name string) (*previews.Preview, bool) { return s.previews.Find(name) }

// Domain returns the scheme, and the domain with its port unless that is the scheme's usual one, by which a
// browser reaches the hosts under listen.domain. Both are empty if there is none.
func (s *Service) Domain() (scheme, domain string) {
	listen := s.options.Config().Listen
	if listen == nil || listen.Domain == "" {
		return "", ""
	}
	scheme, usualPort := "https", uint16(443)
	if listen.Certificate == nil && listen.ProxyPort == 0 {
		scheme, usualPort = "http", 80
	}
	port := cmp.Or(listen.ProxyPort, s.options.NetworkPort, usualPort)
	if port == usualPort {
		return scheme, listen.Domain
	}
	return scheme, fmt.Sprintf("%s:%d", listen.Domain, port)
}

func (s *Service) describePreview(preview *previews.Preview) api.Preview {
	described := api.Preview{ID: preview.ID, Port: int(preview.Port), ExpiresAt: preview.ExpiresAt}
	if scheme, domain := s.Domain(); domain != "" {
		described.URL = scheme + "://" + preview.Name + "." + domain
	}
	return described
}
