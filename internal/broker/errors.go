package broker

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/warren/warren/internal/words"
)

var (
	// ErrNotFound is the broker's own word that something does not exist. A proxy's 404 is another error.
	ErrNotFound = errors.New("not found")
	// ErrDenied means that the account is logged in, but lacks a tag or a permission.
	ErrDenied = errors.New("access denied")

	errCrashed = errors.New("internal server error")
)

// failure is an error whose text is complete: that of its cause may hold secrets, and is never shown.
type failure struct {
	text      string
	cause     error
	transient bool
	stalled   bool
}

func (f *failure) Error() string { return f.text }
func (f *failure) Unwrap() error { return f.cause }

// unreachable explains why there was no whole reply.
func (t *transport) unreachable(err error) error {
	if failed, ok := errors.AsType[*failure](err); ok {
		return failed
	}
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	problem, advice := printable(err.Error()), tlsAdvice(err)
	switch {
	case timedOut(err):
		return &failure{transient: true, stalled: true, text: fmt.Sprintf(
			"the management API at %s did not answer within %s; check --url and the network, or raise --timeout", t.root, t.timeout)}
	case strings.Contains(problem, `"AMQP`):
		return &failure{text: t.root + " is an AMQP port; --url is the management API, usually on port 15672, and AMQP goes in --amqp-url"}
	case errors.Is(err, http.ErrSchemeMismatch):
		return &failure{text: t.root + " does not speak TLS; use http://, or the HTTPS port, usually 15671"}
	case strings.Contains(problem, "malformed HTTP"):
		return &failure{text: t.root + " does not speak plain HTTP; check the port in --url, or try https://"}
	case advice != "":
		return &failure{text: fmt.Sprintf("cannot connect to %s: %s; %s", t.root, problem, advice)}
	}
	return &failure{transient: interrupted(err) || t.reached.Load(), text: fmt.Sprintf(
		"cannot reach the management API at %s: %s; check --url, and that the broker runs with the rabbitmq_management plugin", t.root, problem)}
}

// tlsAdvice says how to mend a failed TLS handshake. It is empty for any other error.
func tlsAdvice(err error) string {
	var (
		unknownCA x509.UnknownAuthorityError
		wrongName x509.HostnameError
		invalid   *tls.CertificateVerificationError
		notTLS    tls.RecordHeaderError
	)
	switch {
	case errors.As(err, &unknownCA):
		return "give the certificate of the broker's CA with --ca-file"
	case errors.As(err, &wrongName):
		return "connect by a name that is in the certificate, or give it with --server-name"
	case errors.As(err, &invalid):
		return "the broker needs a valid certificate"
	case errors.As(err, &notTLS):
		return "check that this is a TLS port of the right protocol"
	case strings.Contains(err.Error(), "remote error: tls:"):
		return "the broker may want a client certificate from a CA that it trusts: see --cert-file and --key-file"
	}
	return ""
}

func transientStatus(status int) bool {
	return status == http.StatusTooManyRequests || status == http.StatusRequestTimeout ||
		status >= http.StatusInternalServerError && status != http.StatusNotImplemented
}

// judge returns nil only for what RabbitMQ answers on success. Other servers' bodies are never shown.
func (t *transport) judge(method string, response *http.Response, body []byte) *failure {
	status := response.StatusCode
	if status == http.StatusOK && method == http.MethodGet && len(body) > 0 && (body[0] == '[' || body[0] == '{') {
		if ends := string(body[0]) + string(body[len(body)-1]); ends != "[]" && ends != "{}" {
			return &failure{text: "the reply from " + t.root + " was cut short", transient: true}
		}
		return nil
	}
	if method != http.MethodGet && (status == http.StatusCreated || status == http.StatusNoContent) {
		return nil
	}
	var refusal struct {
		Error  string          `json:"error"`
		Reason json.RawMessage `json:"reason"`
	}
	if status >= http.StatusBadRequest && json.Unmarshal(body, &refusal) == nil && refusal.Error != "" && refusal.Reason != nil {
		reason := string(refusal.Reason)
		_ = json.Unmarshal(refusal.Reason, &reason) // it is not always a string
		return t.refused(status, strings.TrimSuffix(printable(cmp.Or(reason, refusal.Error)), "."))
	}
	answer := fmt.Sprintf("%s answered %d %s", t.root, status, http.StatusText(status))
	switch {
	case status == http.StatusInternalServerError:
		return &failure{text: answer + "; the broker's log says why", cause: errCrashed, transient: true}
	case transientStatus(status):
		return &failure{text: answer + "; the broker or a proxy in front of it is in trouble, so try again later", transient: true}
	case status == http.StatusUnauthorized && len(body) == 0:
		return t.refused(status, "")
	case status == http.StatusUnauthorized || status == http.StatusForbidden || status == http.StatusProxyAuthRequired:
		return &failure{text: answer + ", and not as RabbitMQ does; check the credentials, and give a gateway what it needs with --header"}
	case status < http.StatusBadRequest && bytes.HasPrefix(body, []byte("<")):
		return &failure{text: answer + " with a web page, perhaps a login page, in place of the management API; " +
			"check --url, and give a gateway what it needs with --header"}
	}
	return &failure{text: answer + ", and not as RabbitMQ's management API does; check --url and its path prefix"}
}

// refused explains a refusal of the broker's own.
func (t *transport) refused(status int, reason string) *failure {
	switch {
	case status == http.StatusUnauthorized:
		return t.login.refused(reason)
	case status == http.StatusNotFound, reason == "binding not found": // A 400, when another unbinds it at the same moment.
		return &failure{text: "the broker says: " + reason, cause: ErrNotFound}
	case strings.Contains(reason, "not a valid URI"):
		// The rest is a stack trace, with pieces of the password that nothing can tell from other text.
		return &failure{text: "the broker refused a URI as not valid; write amqp://user:password@host:port/vhost, with the password percent-encoded"}
	}
	return &failure{text: "the broker refused: " + reason + advice(reason), transient: transientStatus(status)}
}

// refused tells apart the many things that the broker answers with 401.
func (l *login) refused(reason string) *failure {
	who := "the token"
	if l.user != "" {
		who = "user " + words.Quote(l.user)
	}
	lacks := func(what string) *failure { return &failure{text: who + " lacks " + what, cause: ErrDenied} }
	switch reason {
	case "", "Login failed", "Not_Authorized":
		if l.user == "" {
			return &failure{text: "the broker refused the token; check that it has not expired, its audience, and that the OAuth 2 plugin is on"}
		}
		return &failure{text: "the broker refused the login of " + who + "; check the username and password in --url, or in WARREN_USERNAME and WARREN_PASSWORD"}
	case "User can only log in via localhost":
		return &failure{text: who + " may only log in from the broker's own machine; set WARREN_USERNAME and WARREN_PASSWORD to another account"}
	case "Not management user":
		return &failure{text: who + " lacks the management tag; add it with rabbitmqctl set_user_tags, or use another account"}
	case "Not administrator user":
		return lacks("the administrator tag, which this takes")
	case "Not monitor user":
		return lacks("the monitoring tag, which this takes")
	case "User not authorised to access virtual host":
		return lacks("a permission in the vhost; grant one with rabbitmqctl set_permissions (^$ three times is enough to read)")
	case "User not authorised to access object":
		return lacks("the policymaker tag or a permission in the vhost, and this takes both")
	}
	return &failure{text: "the broker refused " + who + ": " + reason + advice(reason), cause: ErrDenied}
}

// advice says what to do about a refusal, over HTTP or AMQP, where the broker's reason does not.
func advice(reason string) string {
	has := func(text string) bool { return strings.Contains(reason, text) }
	switch {
	case has("component shovel not found"):
		return "; " + enable("rabbitmq_shovel")
	case has("component federation-upstream"):
		return "; " + enable("rabbitmq_federation")
	case has("unknown exchange type") || has("invalid exchange type"):
		return "; enable the plugin that provides the type"
	case has("refused for user") || has("Access refused"):
		return "; widen the account's configure, write or read permission in the vhost"
	case has(queueLimitReached):
		return "; raise the vhost's max-queues limit"
	}
	return ""
}

func enable(plugin string) string { return "run rabbitmq-plugins enable " + plugin + " on every node" }
