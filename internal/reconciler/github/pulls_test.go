package github

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/axsync/axsync/internal/reconciler/github/githubtest"
	"github.com/axsync/axsync/internal/testbed"
)

func TestApprovals(t *testing.T) {
	for name, c := range map[string]struct {
		steps []string
		want  []string
	}{
		"a named user counts":          {[]string{"lead APPROVED"}, []string{"lead"}},
		"a member of a team counts":    {[]string{"member APPROVED"}, []string{"member"}},
		"others do not":                {[]string{"stranger APPROVED"}, nil},
		"the author does not":          {[]string{githubtest.Author + " APPROVED"}, nil},
		"a later push cancels":         {[]string{"lead APPROVED", "push"}, nil},
		"a request for changes too":    {[]string{"lead APPROVED", "lead CHANGES_REQUESTED"}, nil},
		"a dismissal too":              {[]string{"lead APPROVED", "lead DISMISSED"}, nil},
		"a later comment does not":     {[]string{"lead APPROVED", "lead COMMENTED"}, []string{"lead"}},
		"an approval can follow a nay": {[]string{"lead CHANGES_REQUESTED", "push", "lead APPROVED"}, []string{"lead"}},
	} {
		t.Run(name, func(t *testing.T) {
			server := githubtest.New(t)
			server.AddTeam("acme/security", "member", githubtest.Author)
			number := server.OpenPull(hash(1), false)
			for range 100 {
				server.Review(number, "bystander", "COMMENTED")
			}
			for _, step := range c.steps {
				if login, state, isReview := strings.Cut(step, " "); isReview {
					server.Review(number, login, state)
				} else {
					server.Push(number, hash(2))
				}
			}
			server.Merge(number, hash(3))
			client := newRig(t, server).client
			pull, err := client.MergedAs(t.Context(), hash(3))
			testbed.Equal(t, err, nil)
			got, err := client.Approvals(t.Context(), *pull, []string{"LEAD", "acme/security"})
			testbed.Equal(t, err, nil)
			testbed.Equal(t, got, c.want)
		})
	}
}

func TestOnlyAMergeHasAPullRequest(t *testing.T) {
	server := githubtest.New(t)
	server.OpenPull(hash(1), false)
	pull, err := newRig(t, server).client.MergedAs(t.Context(), hash(1))
	testbed.Equal(t, err, nil)
	testbed.Equal(t, pull, nil)
}

func TestListsArePagedAndAskedForAgainByETag(t *testing.T) {
	server := githubtest.New(t)
	for i := range 250 {
		server.OpenPull(hash(i), false)
	}
	client := newRig(t, server).client
	for range 2 {
		pulls, err := client.OpenPulls(t.Context(), "")
		testbed.Equal(t, err, nil)
		testbed.Equal(t, len(pulls), 250)
	}
	_, unchanged := server.Usage()
	testbed.Equal(t, unchanged, 3)
	others, _ := client.OpenPulls(t.Context(), "release")
	testbed.Equal(t, len(others), 0)
}

func TestAnAppBuysATokenOnlyWhenItsLastExpires(t *testing.T) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	testbed.Equal(t, err, nil)
	app := App{ID: 1, Key: pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})}
	for lifetime, purchases := range map[time.Duration]int{time.Hour: 0, time.Second: 1} {
		server := githubtest.New(t)
		server.InstallApp(&key.PublicKey, lifetime)
		number := server.OpenPull(hash(1), false)
		client := newRig(t, server, func(config *Config) { config.Token, config.App = "", app }).client
		written, err := client.PutComment(t.Context(), number, Comment{}, "<!-- marker -->")
		testbed.Equal(t, err, nil)
		found, err := client.FindComment(t.Context(), number, "<!-- marker -->")
		testbed.Equal(t, err, nil)
		testbed.Equal(t, found, written)

		before := len(server.Requests())
		token, _ := client.Token(t.Context())
		testbed.Equal(t, token, githubtest.BotToken)
		testbed.Equal(t, strings.Count(strings.Join(server.Requests()[before:], " "), http.MethodPost), purchases)
	}
}
