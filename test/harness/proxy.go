package harness

import (
	"encoding/json"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/client-go/rest"
)

// Call is one request to the API server.
type Call struct {
	Verb, Group, Resource, Subresource, Name string
}

// IsWrite reports whether the call changes something.
func (c Call) IsWrite() bool { return c.Verb != "get" && c.Verb != "list" && c.Verb != "watch" }

// APIFault is what goes wrong with a Call. The zero value is nothing.
type APIFault struct {
	// Status is an HTTP error to answer with.
	Status int
	// Applied lets the request take effect first, as when only the answer is lost.
	Applied bool
}

// Proxy stands between a manager and the API server, to record its calls, fail
// them, and delay its watches.
type Proxy struct {
	// Config reaches the API server through the proxy.
	Config *rest.Config
	server *httptest.Server

	mu        sync.Mutex
	calls     []Call
	intercept func(Call) APIFault
	frozen    map[string]chan struct{}
}

// StartProxy forwards with the credentials of target.
func StartProxy(target *rest.Config) (*Proxy, error) {
	transport, err := rest.TransportFor(target)
	if err != nil {
		return nil, err
	}
	host, err := url.Parse(target.Host)
	if err != nil {
		return nil, err
	}
	forward := httputil.NewSingleHostReverseProxy(host)
	forward.Transport, forward.FlushInterval, forward.ErrorLog = transport, -1, log.New(io.Discard, "", 0)
	parser := &request.RequestInfoFactory{APIPrefixes: sets.NewString("api", "apis"), GrouplessAPIPrefixes: sets.NewString("api")}

	p := &Proxy{frozen: map[string]chan struct{}{}}
	p.server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		info, err := parser.NewRequestInfo(r)
		if err != nil || !info.IsResourceRequest {
			forward.ServeHTTP(w, r)
			return
		}
		p.serve(w, r, forward, Call{info.Verb, info.APIGroup, info.Resource, info.Subresource, info.Name})
	}))
	p.Config = &rest.Config{Host: p.server.URL}
	return p, nil
}

func (p *Proxy) serve(w http.ResponseWriter, r *http.Request, forward http.Handler, call Call) {
	p.mu.Lock()
	p.calls = append(p.calls, call)
	intercept := p.intercept
	p.mu.Unlock()
	var fault APIFault
	if intercept != nil {
		fault = intercept(call)
	}
	if fault.Status == 0 {
		if call.Verb == "watch" {
			w = &freezable{ResponseWriter: w, proxy: p, resource: call.Resource, done: r.Context().Done()}
		}
		forward.ServeHTTP(w, r)
		return
	}
	if fault.Applied {
		forward.ServeHTTP(httptest.NewRecorder(), r)
	}
	status := apierrors.NewGenericServerResponse(fault.Status, r.Method, schema.GroupResource{}, "", "", 0, false).ErrStatus
	status.Kind, status.APIVersion, status.Message = "Status", "v1", "injected "+http.StatusText(fault.Status)
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(fault.Status)
	_ = json.NewEncoder(w).Encode(status)
}

// Intercept has f choose the fault for each call from now on. nil ends all faults.
func (p *Proxy) Intercept(f func(Call) APIFault) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.intercept = f
}

// Freeze holds back the watch events of a resource until thaw is called.
func (p *Proxy) Freeze(resource string) (thaw func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	thawed := make(chan struct{})
	p.frozen[resource] = thawed
	return sync.OnceFunc(func() { close(thawed) })
}

type freezable struct {
	http.ResponseWriter
	proxy    *Proxy
	resource string
	done     <-chan struct{}
}

func (f *freezable) Unwrap() http.ResponseWriter { return f.ResponseWriter }

func (f *freezable) Write(data []byte) (int, error) {
	f.proxy.mu.Lock()
	thawed := f.proxy.frozen[f.resource]
	f.proxy.mu.Unlock()
	if thawed != nil {
		select {
		case <-thawed:
		case <-f.done:
		}
	}
	return f.ResponseWriter.Write(data)
}

// TakeCalls returns the calls made since it was last called.
func (p *Proxy) TakeCalls() []Call {
	p.mu.Lock()
	defer p.mu.Unlock()
	calls := p.calls
	p.calls = nil
	return calls
}

// Stop ends the proxy.
func (p *Proxy) Stop() {
	p.server.CloseClientConnections()
	p.server.Close()
}
