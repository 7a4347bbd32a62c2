// Package httpapi serves a node's HTTP endpoints: the health probes and, on request, Go's profiler.
//
// The probes never need credentials and never wait for the disk.
package httpapi

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/pprof"
	"time"
)

const (
	requestTimeout = 10 * time.Second
	idleTimeout    = 2 * time.Minute
	maxHeaderBytes = 64 << 10
)

// Options configure a Server.
type Options struct {
	// Healthy returns why the process must be restarted, or nil. It must not block.
	Healthy func() error
	// Ready returns why the node cannot take traffic now, or nil. It must not block.
	Ready func() error
	// Pprof serves profiles under /debug/pprof/.
	Pprof  bool
	Logger *slog.Logger
}

// Server answers HTTP requests on one listener.
type Server struct {
	http    *http.Server
	stopped chan struct{}
}

// Serve returns at once. The server closes the listener.
func Serve(listener net.Listener, options Options) *Server {
	server := &Server{
		http: &http.Server{
			Handler:           newHandler(options),
			ReadHeaderTimeout: requestTimeout,
			IdleTimeout:       idleTimeout,
			MaxHeaderBytes:    maxHeaderBytes,
			ErrorLog:          slog.NewLogLogger(options.Logger.Handler(), slog.LevelWarn),
		},
		stopped: make(chan struct{}),
	}
	go func() {
		defer close(server.stopped)
		if err := server.http.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			options.Logger.Error("the HTTP listener stopped", "error", err)
		}
	}()
	return server
}

// Close closes the listener and every connection.
func (s *Server) Close() error {
	err := s.http.Close()
	<-s.stopped
	return err
}

func newHandler(options Options) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /healthz", probe(options.Healthy))
	mux.Handle("GET /readyz", probe(options.Ready))
	if options.Pprof {
		mux.HandleFunc("/debug/pprof/", pprof.Index)
		mux.HandleFunc("/debug/pprof/profile", pprof.Profile)
		mux.HandleFunc("/debug/pprof/symbol", pprof.Symbol)
		mux.HandleFunc("/debug/pprof/trace", pprof.Trace)
	}
	return mux
}

func probe(check func() error) http.HandlerFunc {
	return func(response http.ResponseWriter, _ *http.Request) {
		response.Header().Set("Cache-Control", "no-store")
		if err := check(); err != nil {
			http.Error(response, err.Error(), http.StatusServiceUnavailable)
			return
		}
		response.Header().Set("Content-Type", "text/plain; charset=utf-8")
		_, _ = fmt.Fprintln(response, "ok") // a prober that has gone needs no answer
	}
}
