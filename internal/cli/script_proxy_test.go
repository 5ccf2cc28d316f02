package cli

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/warren/warren/internal/brokertest"
)

// "proxy" puts a proxy in front of the management API, and forgets the requests and faults of an earlier one.
func (s *script) startProxy([]string) error {
	s.proxy = s.node.NewHTTPProxy(s.tb)
	s.Setenv("WARREN_URL", s.proxy.URL)
	return nil
}

// "fault TEXT HOW" has the proxy answer each request whose "METHOD PATH" holds the text. HOW is stall, login-page, or
// a status code.
func (s *script) fault(args []string) error {
	var fault brokertest.Fault
	switch args[1] {
	case "stall":
		fault = brokertest.Stall
	case "login-page":
		fault = func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			fmt.Fprint(w, "<!DOCTYPE html><html><title>Sign in</title></html>")
		}
	default:
		fault = brokertest.Status(s.number(args[1]))
	}
	s.proxy.Intercept(func(r brokertest.Request) brokertest.Fault {
		if strings.Contains(requestLine(r), args[0]) {
			return fault
		}
		return nil
	})
	return nil
}

// "requests [TEXT]" waits until a request that holds the text has reached the proxy. Its stdout lists all so far.
func (s *script) requests(args []string) error {
	brokertest.Eventually(s.tb, "the request", func() bool {
		return len(args) == 0 || slices.ContainsFunc(s.proxy.Requests(), func(r brokertest.Request) bool {
			return strings.Contains(requestLine(r), args[0])
		})
	})
	out := s.Stdout()
	for _, r := range s.proxy.Requests() {
		fmt.Fprintln(out, requestLine(r), r.Header["X-Gateway"])
	}
	return nil
}

func requestLine(r brokertest.Request) string { return r.Method + " " + r.Path }
