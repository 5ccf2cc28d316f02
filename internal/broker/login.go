package broker

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/warren/warren/topology"
)

// login is the account's credentials, which can change during a run.
type login struct {
	user    string // empty with a token
	initial string // the password that the run began with
	issuer  *clientcredentials.Config
	client  *http.Client // for the issuer

	mu      sync.Mutex
	secret  string // the password or the token
	next    string // the password that is being set
	renewAt time.Time
}

func newLogin(config Config, inURL *url.Userinfo, security *tls.Config, timeout time.Duration) (*login, error) {
	grant := config.TokenURL != "" || config.ClientID != "" || config.ClientSecret != ""
	switch {
	case grant && config.Token != "":
		return nil, errors.New("give either a token or OAuth 2 client credentials, not both")
	case config.Token != "":
		return &login{secret: strings.TrimSpace(config.Token)}, nil
	case !grant:
		password, _ := inURL.Password()
		password = cmp.Or(password, config.Password, "guest")
		return &login{user: cmp.Or(inURL.Username(), config.Username, "guest"), initial: password, secret: password}, nil
	case config.TokenURL == "" || config.ClientID == "":
		return nil, errors.New("OAuth 2 client credentials need a token URL and a client ID")
	}
	if _, err := parseURL(config.TokenURL, "the OAuth 2 token URL", "http"); err != nil {
		return nil, err
	}
	security = security.Clone()
	security.ServerName = "" // that is the broker's
	client := newHTTPClient(security, 1)
	client.Timeout = timeout
	return &login{client: client, issuer: &clientcredentials.Config{
		TokenURL: config.TokenURL, ClientID: config.ClientID, ClientSecret: config.ClientSecret,
		Scopes: config.Scopes, EndpointParams: config.TokenParams,
	}}, nil
}

// current returns the password or the token. A token is renewed halfway through its life.
func (l *login) current(ctx context.Context) (string, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.issuer == nil || time.Now().Before(l.renewAt) {
		return l.secret, nil
	}
	token, err := l.issuer.Token(context.WithValue(ctx, oauth2.HTTPClient, l.client))
	if err != nil {
		return "", tokenError(err)
	}
	life := 2 * time.Minute
	if !token.Expiry.IsZero() {
		life = time.Until(token.Expiry)
	}
	l.secret, l.renewAt = token.AccessToken, time.Now().Add(life/2)
	return l.secret, nil
}

// tokenError leaves out the reply's body, which may repeat the request.
func tokenError(err error) error {
	refusal, ok := errors.AsType[*oauth2.RetrieveError](err)
	if !ok {
		return &failure{text: "cannot get an OAuth 2 token: " + printable(err.Error()), transient: interrupted(err)}
	}
	answer := strings.TrimSpace(fmt.Sprintf("%d %s", refusal.Response.StatusCode, printable(refusal.ErrorCode)))
	return &failure{
		text:      "the OAuth 2 token endpoint answered " + answer + "; check the token URL, the client ID and secret, and the scopes",
		transient: transientStatus(refusal.Response.StatusCode),
	}
}

func (l *login) authorize(request *http.Request, secret string) {
	if l.user == "" {
		request.Header.Set("Authorization", "Bearer "+secret)
	} else {
		request.SetBasicAuth(l.user, secret)
	}
}

// rotate changes the account's own password through set.
func (l *login) rotate(password string, set func() error) error {
	l.mu.Lock()
	l.next = password
	l.mu.Unlock()
	err := set()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.next = ""; err == nil {
		l.secret = password
	}
	return err
}

// superseded reports whether there is a newer secret than one that was refused. The broker takes a new password before
// it says so, and its answer can be lost.
func (l *login) superseded(refused string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.secret = cmp.Or(l.next, l.secret)
	return l.secret != refused
}

// HasPassword reports whether the client's own password is the user's. A client with a token has none.
func (c *Client) HasPassword(u topology.User) bool {
	c.login.mu.Lock()
	defer c.login.mu.Unlock()
	return c.login.user != "" && u.HasPassword(c.login.secret)
}

// UsesPassword reports whether the client logs in with a password, and not with a token.
func (c *Client) UsesPassword() bool { return c.login.user != "" }
