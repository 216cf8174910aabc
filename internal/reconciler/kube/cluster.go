// Package kube reaches a cluster from outside, through kubectl and the user's kubeconfig.
// Linking Kubernetes' client instead would weigh on every command, and on every task's runner.
package kube

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/axsync/axsync/internal/reconciler/rotating"
)

const (
	// tokenLife is the least that Kubernetes grants.
	tokenLife = 10 * time.Minute
	// renewAfter leaves half of a token's life for failed renewals.
	renewAfter = tokenLife / 2
	// exitWait bounds the wait for a credential plugin that outlives kubectl.
	exitWait = time.Second
)

// klogLine is what kubectl logs before it says what failed.
var klogLine = regexp.MustCompile(`(?m)^[IWE]\d{4} .*$`)

// Cluster is one context of the kubeconfig. It is safe for concurrent use.
type Cluster struct {
	context string
	now     func() time.Time
	life    context.Context
	end     context.CancelFunc
	running sync.WaitGroup

	mutex    sync.Mutex
	forwards map[service]*forward
}

// Open runs nothing yet.
func Open(contextName string) (*Cluster, error) {
	if _, err := exec.LookPath("kubectl"); err != nil {
		return nil, errors.New("--context needs kubectl on the PATH")
	}
	life, end := context.WithCancel(context.Background())
	return &Cluster{context: contextName, now: time.Now, life: life, end: end, forwards: map[service]*forward{}}, nil
}

// Close ends the port-forwards.
func (c *Cluster) Close() {
	c.mutex.Lock()
	c.end()
	c.mutex.Unlock()
	c.running.Wait()
}

func (c *Cluster) kubectl(ctx context.Context, args ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, "kubectl", append([]string{"--context=" + c.context}, args...)...)
	command.WaitDelay = exitWait
	return command
}

func (c *Cluster) output(ctx context.Context, args ...string) ([]byte, error) {
	output, err := c.kubectl(ctx, args...).Output()
	if failure, failed := errors.AsType[*exec.ExitError](err); failed && len(failure.Stderr) > 0 {
		err = errors.New(strings.Join(strings.Fields(string(klogLine.ReplaceAll(failure.Stderr, nil))), " "))
	}
	return bytes.TrimSpace(output), err
}

// Token mints tokens for a ServiceAccount, given as NAMESPACE/NAME.
func (c *Cluster) Token(account, audience string) rotating.Value {
	return c.renewed(func(ctx context.Context) ([]byte, error) {
		namespace, name, isPair := strings.Cut(account, "/")
		if !isPair || strings.HasPrefix(name, "-") {
			return nil, fmt.Errorf("--service-account %q must be NAMESPACE/NAME", account)
		}
		token, err := c.output(ctx, "create", "token", "--namespace="+namespace, "--audience="+audience, "--duration="+tokenLife.String(), name)
		if err != nil {
			return nil, fmt.Errorf("minting a token for %s (--service-account names another): %w", account, err)
		}
		return token, nil
	})
}

// TrustBundle joins a signer's ClusterTrustBundles that have a label.
func (c *Cluster) TrustBundle(signer, label string) rotating.Value {
	return c.renewed(func(ctx context.Context) ([]byte, error) {
		bundle, err := c.output(ctx, "get", "clustertrustbundles", "--field-selector=spec.signerName="+signer, "--selector="+label,
			`--output=jsonpath={range .items[*]}{.spec.trustBundle}{"\n"}{end}`)
		if err == nil && len(bundle) == 0 {
			err = fmt.Errorf("none has the signer %s and the label %s; is Substrate installed?", signer, label)
		}
		if err != nil {
			return nil, fmt.Errorf("reading the ClusterTrustBundles of context %s (--ca-file replaces them): %w", c.context, err)
		}
		return bundle, nil
	})
}

// renewed keeps a value until it is due, and past that while renewing fails and it may still be good.
func (c *Cluster) renewed(fetch rotating.Value) rotating.Value {
	const retryAfter = 5 * time.Second
	var (
		mutex        sync.Mutex
		value        []byte
		failure      error
		due, expires time.Time
	)
	return func(ctx context.Context) ([]byte, error) {
		mutex.Lock()
		defer mutex.Unlock()
		// The wall clock, unlike the monotonic one, goes on while a laptop sleeps.
		now := c.now().Round(0)
		if !now.Before(due) {
			var fetched []byte
			if fetched, failure = fetch(ctx); failure == nil {
				value, due, expires = fetched, now.Add(renewAfter), now.Add(tokenLife)
			} else if ctx.Err() == nil {
				due = c.now().Round(0).Add(retryAfter)
			}
		}
		if now.Before(expires) {
			return value, nil
		}
		return nil, failure
	}
}
