package local_test

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/internal/runtime/gateway"
	"github.com/axsync/axsync/internal/runtime/local"
	"github.com/axsync/axsync/internal/runtime/localtest"
	"github.com/axsync/axsync/internal/runtime/sandbox"
	"github.com/axsync/axsync/internal/runtime/secrets"
	"github.com/axsync/axsync/internal/testbed"
	"github.com/axsync/axsync/launch"
	"github.com/axsync/axsync/substrate/ateapi"
)

const (
	curl       = "curl --noproxy '*' -sS --max-time 60 "
	bundlePath = "/run/info/bundle.pem"
	realKey    = "the-real-key"
	bulkBytes  = 256 << 20
)

// serveShell and serveFetch run in the guest.
func serveShell(w http.ResponseWriter, r *http.Request) {
	output, err := exec.Command("sh", "-c", r.URL.Query().Get("q")).CombinedOutput()
	fmt.Fprintf(w, "%s [%v]", output, err)
}

func serveFetch(w http.ResponseWriter, r *http.Request) {
	request, _ := http.NewRequest(http.MethodGet, r.URL.Query().Get("q"), nil)
	request.Header.Set("X-Api-Key", "placeholder")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		fmt.Fprint(w, err)
		return
	}
	defer response.Body.Close()
	_, _ = io.Copy(w, response.Body)
}

// outside is a running actor "a" and the two servers to which --resolve maps its hosts.
type outside struct {
	api
	plain, secure *httptest.Server
	streaming     chan struct{}
	stop          func()
}

func (o *outside) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch r.URL.Path {
	case "/stream":
		_ = http.NewResponseController(w).Flush()
		o.streaming <- struct{}{}
		<-r.Context().Done()
	case "/bulk":
		block := make([]byte, 1<<20)
		for range bulkBytes / len(block) {
			_, _ = w.Write(block)
		}
	default:
		fmt.Fprintf(w, "%s has key: %v", r.Host, r.Header.Get("X-Api-Key") == realKey)
	}
}

var (
	plainRule  = egress.Rule{Protocol: egress.HTTP, Host: "plain.example.com", Port: 80}
	passedRule = egress.Rule{Protocol: egress.Passthrough, Host: "passed.example.com", Port: 443}
	modelRule  = egress.Rule{Protocol: egress.HTTPS, Host: "model.example.com", Port: 443, Headers: []egress.Header{
		{Name: "x-api-key", CredentialURI: "ate-secret://k8s.io/default/" + space + "/model/key"},
	}}
	urls = map[string]egress.Rule{"http://plain.example.com": plainRule, "https://passed.example.com": passedRule, "https://model.example.com": modelRule}
)

func withOutside(t testing.TB) *outside {
	if err := sandbox.Check(); err != nil {
		testbed.Skip(t, err.Error())
	}
	if _, err := os.Stat("/usr/bin/curl"); err != nil {
		testbed.Skip(t, err.Error())
	}
	o := &outside{streaming: make(chan struct{}, 1)}
	o.plain, o.secure = httptest.NewServer(o), httptest.NewUnstartedServer(o)
	o.secure.EnableHTTP2 = true
	o.secure.StartTLS()
	t.Cleanup(o.plain.Close)
	t.Cleanup(o.secure.Close)
	roots := filepath.Join(t.TempDir(), "roots.pem")
	t.Setenv("SSL_CERT_FILE", roots)
	home := local.Home(testbed.ShortDir(t))
	o.stop = localtest.Serve(t, home, local.Options{Sandbox: local.Namespaces, Settings: gateway.Settings{Resolve: []string{
		"plain.example.com=" + o.plain.Listener.Addr().String(),
		"passed.example.com=" + o.secure.Listener.Addr().String(),
		"model.example.com:443=" + o.secure.Listener.Addr().String(),
	}}})
	o.api = connect(t, home).seed()
	o.expect(codes.OK, os.WriteFile(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: o.secure.Certificate().Raw}), 0o600))
	o.expect(codes.OK, home.SetSecret(secrets.Ref{Namespace: space, Name: "model", Key: "key"}, realKey))

	template := newTemplate("trusting")
	info := template.Volumes[2].SystemInfo
	info.DataSources = append(info.DataSources, &ateapi.SystemInfoDataSource{
		TrustBundle: &ateapi.TrustBundleDataSource{Names: []string{"egress-mitm.ate.dev", "system-roots.ate.dev"}, Path: "bundle.pem"},
	})
	for _, name := range []string{"SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"} {
		template.Containers[0].Env = append(template.Containers[0].Env, &ateapi.EnvVar{Name: name, Value: bundlePath})
	}
	o.addTemplate(codes.OK, template)
	o.addActor(codes.OK, "a", "trusting")
	o.allow(plainRule, passedRule, modelRule)
	o.resume(codes.OK, "a")
	return o
}

func (o *outside) allow(rules ...egress.Rule) {
	o.t.Helper()
	policy, err := o.GetActorEgressPolicy(o.t.Context(), &ateapi.GetActorEgressPolicyRequest{Actor: ref("a"), Name: "default"})
	if wanted := ateapi.PolicyRules(egress.NewPolicy(rules)); err == nil {
		policy.Rules = wanted
		_, err = o.UpdateActorEgressPolicy(o.t.Context(), &ateapi.UpdateActorEgressPolicyRequest{Actor: ref("a"), EgressPolicy: policy})
	} else {
		policy = &ateapi.EgressPolicy{Metadata: meta("default"), Rules: wanted}
		_, err = o.CreateActorEgressPolicy(o.t.Context(), &ateapi.CreateActorEgressPolicyRequest{Actor: ref("a"), EgressPolicy: policy})
	}
	o.expect(codes.OK, err)
}

func (o *outside) run(script, want string) {
	o.t.Helper()
	o.expectPage("a", "/sh?q="+url.QueryEscape(script), http.StatusOK, want)
}

func (o *outside) fetch(address string, anyOf ...string) {
	o.t.Helper()
	o.expectPage("a", "/fetch?q="+url.QueryEscape(address), http.StatusOK, anyOf...)
}

func TestRealClientsPassTheGateway(t *testing.T) {
	o := withOutside(t)
	_, noNode := os.Stat("/usr/bin/node")
	for address, rule := range urls {
		want := fmt.Sprintf("%s has key: %v", rule.Host, rule.Headers != nil)
		o.fetch(address, want)
		for _, version := range []string{"--http1.1 ", "--http2 "} {
			o.run(curl+version+"-H 'x-api-key: placeholder' "+address, want)
		}
		if noNode == nil {
			o.run(`node -e 'fetch("`+address+`", {headers: {"x-api-key": "placeholder"}}).then(r => r.text()).then(console.log)'`, want)
		}
	}
	o.run(curl+"https://other.example.com", "Could not resolve host")
	o.run(curl+"http://plain.example.com:8080", "wrong port")
	o.run(curl+"https://passed.example.com:8443", "exit status 35")
	o.run(curl+o.plain.URL, "exit status 7")
	o.run("env | grep -c "+realKey+"; grep -rl -e "+realKey+" -e PRIVATE /run /workspace /tmp /root | wc -l; test -e "+string(o.home), "0\n0\n [exit status 1]")

	denials, err := local.Denials(t.Context(), o.home)
	o.expect(codes.OK, err)
	var got []string
	for _, denial := range denials {
		got = append(got, denial.Target()+" "+string(denial.Reason))
	}
	if want := "passed.example.com:8443 WrongPort, plain.example.com:8080 WrongPort, other.example.com NotInPolicy"; strings.Join(got, ", ") != want {
		t.Errorf("got denials %q, want %q", got, want)
	}
}

func TestAPolicyWriteHoldsWhenItReturns(t *testing.T) {
	o := withOutside(t)
	for address, rule := range urls {
		o.allow(rule)
		o.fetch(address, "has key")
		o.run("rm -f /tmp/exit; ("+curl+address+"/stream; echo $? > /tmp/exit) > /dev/null 2>&1 &", "[<nil>]")
		<-o.streaming
		_, err := o.DeleteActorEgressPolicy(t.Context(), &ateapi.DeleteActorEgressPolicyRequest{Actor: ref("a"), Name: "default"})
		o.expect(codes.OK, err)
		o.run(curl+address, "Could not resolve host")
		// Which of curl's codes for a broken connection it is depends on how much it had read.
		o.run("until test -s /tmp/exit; do sleep 0.01; done; sed -E 's/^(16|18|52|55|56|92)$/broken/' /tmp/exit", "broken")
	}
	o.allow(plainRule)
	o.fetch("http://plain.example.com", "has key")
	o.allow(passedRule)
	// The guest's kept connection is refused, or was cut if its last request had not quite ended.
	o.fetch("http://plain.example.com", "not in the policy", "no such host")
	o.fetch("https://passed.example.com", "has key")
	o.run("cat /workspace/events", "start  [")
}

func TestEgressOutlivesARestart(t *testing.T) {
	o := withOutside(t)
	o.fetch("http://other.example.com", "no such host")
	o.stop()
	localtest.Serve(t, o.home, local.Options{})
	o.api = connect(t, o.home)
	o.fetch("https://model.example.com", "has key: true")
	if denials, err := local.Denials(t.Context(), o.home); len(denials) != 1 {
		t.Errorf("got denials %v, %v", denials, err)
	}

	more := local.Options{Settings: gateway.Settings{GrantSecrets: []string{"team=shared"}}}
	_, err := local.Ensure(t.Context(), o.home, more, nil)
	if now := inspect(t, o.home).Settings; err != nil || len(now.Resolve) != 3 || len(now.GrantSecrets) != 1 {
		t.Errorf("the running runtime has %v, %v", now, err)
	}
	o.delete(codes.OK, "a", nil)
	if denials, err := local.Denials(t.Context(), o.home); len(denials) > 0 || err != nil {
		t.Errorf("a deleted task left denials %v, %v", denials, err)
	}
}

func TestTheStatusTellsOfUnenforcedLimits(t *testing.T) {
	a := withProcesses(t)
	script := "mkdir -p " + filepath.Dir(launch.StatusPath) + `; echo '{"stage": "Running"}' > ` + launch.StatusPath
	a.expectPage("a", "/sh?q="+url.QueryEscape(script), http.StatusOK, "[<nil>]")
	response := a.route(nil, "a", launch.StatusPath)
	defer response.Body.Close()
	var status launch.Status
	a.expect(codes.OK, json.NewDecoder(response.Body).Decode(&status))
	unenforced := inspect(t, a.home).Unenforced
	told := len(status.Conditions) == 1 && status.Conditions[0].Type == "LimitsEnforced" && status.Conditions[0].Status == "False"
	if status.Stage != launch.Running || told == (unenforced == "") {
		t.Errorf("got %+v beside %q", status, unenforced)
	}
}

// BenchmarkEgress runs the same curl in a sandbox, and on the host straight to the server.
func BenchmarkEgress(b *testing.B) {
	o := withOutside(b)
	for address, rule := range urls {
		server := map[bool]*httptest.Server{false: o.plain, true: o.secure}[rule.Protocol.IsTLS()]
		for name, run := range map[string]func(arguments string){
			"gateway": func(arguments string) { o.run(curl+arguments, "[<nil>]") },
			"direct": func(arguments string) {
				o.expect(codes.OK, exec.Command("sh", "-c", curl+"--cacert $SSL_CERT_FILE --connect-to ::"+server.Listener.Addr().String()+" "+arguments).Run())
			},
		} {
			b.Run(fmt.Sprint(rule.Protocol, "/request/", name), func(b *testing.B) {
				run(fmt.Sprintf("-f -H 'x-api-key: placeholder' '%s/?[1-%d]' > /dev/null", address, b.N))
			})
			b.Run(fmt.Sprint(rule.Protocol, "/bulk/", name), func(b *testing.B) {
				b.SetBytes(bulkBytes)
				run(fmt.Sprintf("-f '%s/bulk?[1-%d]' > /dev/null", address, b.N))
			})
		}
	}
	b.Run("revoke and see it", func(b *testing.B) {
		for b.Loop() {
			b.StopTimer()
			o.allow(plainRule)
			o.fetch("http://plain.example.com", "has key")
			b.StartTimer()
			o.allow(egress.Rule{Protocol: egress.HTTP, Host: plainRule.Host, Port: 8080})
			o.fetch("http://plain.example.com", "wrong port")
		}
	})
}
