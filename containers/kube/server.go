package kube

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
)

// server is the API server, as far as one namespace goes. It has clients for two
// groups alone, since the whole set would double the daemon's size.
type server struct {
	core, networking *rest.RESTClient
	namespace, host  string
}

func connect(cluster containers.Cluster) (*server, error) {
	klog.SetLogger(logr.Discard()) // every failure that matters reaches a caller, or a health check
	config, err := loadConfig(cluster.Kubeconfig)
	if err != nil {
		return nil, err
	}
	config.ContentType = runtime.ContentTypeProtobuf
	return newServer(config, cluster.Namespace)
}

func loadConfig(kubeconfig string) (*rest.Config, error) {
	if kubeconfig != "" {
		config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
		if err != nil {
			return nil, fmt.Errorf("kubernetes.kubeconfig: %w", err)
		}
		return config, nil
	}
	config, err := rest.InClusterConfig()
	if err != nil {
		return nil, fmt.Errorf("kubernetes: run the daemon in a pod that has a service account's token, or set kubernetes.kubeconfig: %w", err)
	}
	return config, nil
}

func newServer(config *rest.Config, namespace string) (*server, error) {
	scheme := runtime.NewScheme()
	if err := errors.Join(corev1.AddToScheme(scheme), networkingv1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	config.UserAgent = "sandboxd"
	config.QPS = -1 // the daemon bounds its calls, and the server has its own fair queues
	config.WarningHandler = rest.NoWarnings{}
	transport, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	clientOf := func(path string, version schema.GroupVersion) (*rest.RESTClient, error) {
		group := rest.CopyConfig(config)
		group.APIPath = path
		group.GroupVersion = &version
		return rest.RESTClientForConfigAndClient(group, transport)
	}
	core, coreErr := clientOf("/api", corev1.SchemeGroupVersion)
	networking, networkingErr := clientOf("/apis", networkingv1.SchemeGroupVersion)
	return &server{core: core, networking: networking, namespace: namespace, host: config.Host}, errors.Join(coreErr, networkingErr)
}

func (s *server) pods(verb string) *rest.Request {
	return s.core.Verb(verb).Namespace(s.namespace).Resource("pods")
}

func do(ctx context.Context, request *rest.Request) rest.Result {
	ctx, cancel := context.WithTimeout(ctx, callPatience)
	defer cancel()
	return request.Do(ctx)
}

// failed explains a call's failure.
func (s *server) failed(action string, err error) error {
	explain := func(advice string) error {
		return api.Errorf(api.CodeEngineUnavailable, "Kubernetes at %s did not %s: %s", s.host, action, advice)
	}
	said := tidy(err.Error())
	switch {
	case errors.Is(err, context.Canceled):
		return err
	case errors.Is(err, context.DeadlineExceeded):
		return explain("it took too long; check that the API server is healthy")
	// The server has one status for these three, and tells them apart only in words.
	case apierrors.IsForbidden(err) && strings.Contains(said, "exceeded quota"):
		return api.Errorf(api.CodeQuotaExceeded, "the namespace's ResourceQuota has no room for the pod: %s", said)
	case apierrors.IsForbidden(err) && strings.Contains(said, "violates PodSecurity"):
		return api.Errorf(api.CodeUnenforceable, "the namespace does not admit the pod; a sandbox with a disk needs the level baseline: %s", said)
	case apierrors.IsForbidden(err) && strings.Contains(said, "RuntimeClass"):
		return api.Errorf(api.CodeUnenforceable, "runtime: %s; ask an admin to add that RuntimeClass", said)
	case apierrors.IsForbidden(err), apierrors.IsUnauthorized(err), apierrors.IsInvalid(err), apierrors.IsBadRequest(err), apierrors.IsNotFound(err):
		return fmt.Errorf("%w: %w", containers.ErrRefused, explain(said))
	}
	return explain(said)
}

// tidy makes the cluster's words fit for one line of an error.
func tidy(text string) string {
	return fmt.Sprintf("%.600s", strings.TrimSuffix(strings.Join(strings.Fields(text), " "), "."))
}
