package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/axsync/axsync/internal/reconciler/rotating/rotatingtest"
	"github.com/axsync/axsync/internal/runtime/local"
	"github.com/axsync/axsync/internal/testbed"
)

// kubernetes is an API server with no node and no controller.
type kubernetes struct {
	t      *testing.T
	config string
}

func startKubernetes(t *testing.T) kubernetes {
	for _, program := range []string{"etcd", "kube-apiserver", "kubectl", "redis-server"} {
		if _, err := exec.LookPath(program); err != nil {
			testbed.Skip(t, program+" is not installed (on conda-forge: etcd, kubernetes-server, kubernetes-client, redis-server)")
		}
	}
	dir, authority := t.TempDir(), rotatingtest.NewAuthority(t)
	write := func(name string, content []byte) string {
		return rotatingtest.Replace(t, filepath.Join(dir, name), content)
	}
	etcd, peer, port := "http://127.0.0.1:"+testbed.Port(t), "http://127.0.0.1:"+testbed.Port(t), testbed.Port(t)
	startProcess(t, exec.Command("etcd", "--data-dir="+filepath.Join(dir, "etcd"), "--unsafe-no-fsync", "--listen-client-urls="+etcd, "--advertise-client-urls="+etcd,
		"--listen-peer-urls="+peer, "--initial-advertise-peer-urls="+peer, "--initial-cluster=default="+peer))
	serving := write("serving.pem", authority.Issue("127.0.0.1"))
	startProcess(t, exec.Command("kube-apiserver", "--etcd-servers="+etcd, "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--secure-port="+port,
		"--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.0.0.0/24", "--tls-cert-file="+serving, "--tls-private-key-file="+serving,
		"--service-account-issuer=https://127.0.0.1", "--service-account-key-file="+serving, "--service-account-signing-key-file="+serving,
		"--authorization-mode=RBAC", "--token-auth-file="+write("tokens", []byte("admin,admin,1,system:masters")),
		"--feature-gates=ClusterTrustBundle=true,ClusterTrustBundleProjection=true,PodCertificateRequest=true",
		"--runtime-config=certificates.k8s.io/v1beta1=true,certificates.k8s.io/v1alpha1=true"))
	k := kubernetes{t, write("config", fmt.Appendf(nil, `{apiVersion: v1, kind: Config, current-context: prod, users: [{name: a, user: {token: admin}}],
contexts: [{name: prod, context: {cluster: a, user: a, namespace: axsync}}],
clusters: [{name: a, cluster: {server: "https://127.0.0.1:%s", certificate-authority: %q}}]}`, port, write("ca.pem", authority.PEM)))}
	testbed.Eventually(t, func() error {
		connection, err := net.Dial("tcp", "127.0.0.1:"+port)
		if err != nil {
			return err
		}
		_, err = k.try("", "get", "--raw=/readyz")
		return errors.Join(err, connection.Close())
	})
	return k
}

func (k kubernetes) try(input string, args ...string) (string, error) {
	command := exec.Command("kubectl", args...)
	command.Env, command.Stdin = []string{"KUBECONFIG=" + k.config, "HOME=" + filepath.Dir(k.config)}, strings.NewReader(input)
	output, err := command.CombinedOutput()
	return string(output), err
}

func (k kubernetes) do(input string, args ...string) string {
	k.t.Helper()
	output, err := k.try(input, args...)
	if err != nil {
		k.t.Fatalf("kubectl %s: %v\n%s", strings.Join(args, " "), err, output)
	}
	return output
}

type probe struct{ HTTPGet struct{ Path string } }

type container struct {
	Command, Args                 []string
	LivenessProbe, ReadinessProbe probe
}

// admit has the server admit a workload's pod, as its controller would.
func (k kubernetes) admit(workload string) (stored string, first container) {
	k.t.Helper()
	spec := k.do("", "get", workload, "--output=jsonpath={.spec.template.spec}")
	// A StatefulSet's controller adds the volume of its claim.
	spec = strings.Replace(spec, `"volumes":[`, `"volumes":[{"name":"data","emptyDir":{}},`, 1)
	pod := `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, "spec": ` + spec + `}`
	refusal, _ := k.try(strings.Replace(pod, `"runAsNonRoot":true`, `"runAsNonRoot":false`, 1), "create", "--dry-run=server", "--filename=-")
	holds(k.t, refusal, `violates PodSecurity "restricted`)
	stored = k.do(pod, "create", "--dry-run=server", "--filename=-", "--output=json")
	var decoded struct {
		Spec struct{ Containers []container }
	}
	if err := json.Unmarshal([]byte(stored), &decoded); err != nil {
		k.t.Fatal(err)
	}
	return stored, decoded.Spec.Containers[0]
}

// manualOverlay writes the overlay of the manual beside the base.
func manualOverlay(f *frontedFleet) string {
	manual, err := os.ReadFile("../../docs/operations.md")
	f.check(err)
	overlay := regexp.MustCompile("(?s)```yaml\n(resources:.*?)```").FindSubmatch(manual)[1]
	dir := f.t.TempDir()
	f.check(os.CopyFS(filepath.Join(dir, "base"), os.DirFS("../../deploy/base")))
	f.check(os.Mkdir(filepath.Join(dir, "mine"), 0o700))
	rotatingtest.Replace(f.t, filepath.Join(dir, "mine", "kustomization.yaml"), []byte(strings.ReplaceAll(string(overlay), "DIGEST", strings.Repeat("a", 64))))
	return filepath.Join(dir, "mine")
}

func TestTheDeploymentIsAdmittedAndWorks(t *testing.T) {
	t.Parallel()
	k, f := startKubernetes(t), newFrontedFleet(t, local.Simulated)
	k.do("", "apply", "--warnings-as-errors", "--kustomize", manualOverlay(f))
	k.do("", "create", "serviceaccount", "default")
	pod, loop := k.admit("deployment/axsync")
	holds(t, pod, `"podCertificate"`, `"clusterTrustBundle"`, `"audience": "api.ate-system.svc"`, `"readOnlyRootFilesystem": true`, "!kube-api-access", "!registry.invalid")
	_, redis := k.admit("statefulset/redis")
	for _, verb := range []string{"get", "list"} {
		answer, _ := k.try("", "auth", "can-i", verb, "secrets", "--as="+accountID)
		holds(t, answer, "no\n", "!yes")
	}

	redisPort := testbed.Port(t)
	const password = `a "quoted" $word`
	server := exec.Command(redis.Command[0], append(redis.Command[1:], "--bind", "127.0.0.1", "--port", redisPort)...)
	server.Dir, server.Env = t.TempDir(), append(os.Environ(), "PASSWORD_FILE="+rotatingtest.Replace(t, f.file("password"), []byte(password+"\n")))
	becomes(t, "Ready to accept", startProcess(t, server))

	settings := k.do("", "get", "configmaps", `--output=go-template={{range .items}}{{range $k, $v := .data}}{{$k}}={{$v}} {{end}}{{end}}`)
	env := append(strings.Fields(strings.NewReplacer(
		"/var/run/secrets/ateapi", f.files, "/var/run/secrets/redis", f.files, "redis:6379", "127.0.0.1:"+redisPort,
	).Replace(settings)), "AXSYNC_SUBSTRATE="+f.api.Listener.Addr().String(), "AXSYNC_ROUTER="+f.router.Listener.Addr().String(),
		"AXSYNC_REPO="+f.Dir, "AXSYNC_GITHUB_REPO=", "AXSYNC_RUNNER_IMAGE="+local.RunnerImage)
	holds(t, f.axsync(0, env, "doctor", "--canary", "."), "ok       redis-persistence", "ok       redis-eviction", "ok       router")
	holds(t, f.axsync(1, env, "doctor", "--redis-password-file="), "failure  redis:")

	// A rolling update waits for ever unless a replica that does not lead is ready too.
	for range 2 {
		startReplica(t, loop, slices.Concat(env, f.env))
	}
	t.Run("a laptop reaches it through the kubeconfig", func(t *testing.T) {
		reachByContext(t, k, f, redisPort, "AXSYNC_REDIS_PASSWORD="+password)
	})
}

func startReplica(t *testing.T, loop container, env []string) {
	listen := "127.0.0.1:" + testbed.Port(t)
	run := exec.Command(binary, strings.Fields(strings.ReplaceAll(strings.Join(loop.Args, " "), "$(FLEET_PATH)", "."))...)
	run.Env = slices.Concat(env, []string{"AXSYNC_LISTEN=" + listen, "AXSYNC_CACHE_DIR=" + t.TempDir()})
	startProcess(t, run)
	for _, probe := range []probe{loop.LivenessProbe, loop.ReadinessProbe} {
		becomes(t, "^200", func() string {
			response, err := http.Get("http://" + listen + probe.HTTPGet.Path)
			if err != nil {
				return err.Error()
			}
			defer response.Body.Close()
			return response.Status
		})
	}
}

// reachByContext puts a script before kubectl, since a real port-forward takes a kubelet.
func reachByContext(t *testing.T, k kubernetes, f *frontedFleet, redisPort, password string) {
	dir := t.TempDir()
	kubectl, _ := exec.LookPath("kubectl")
	// The API has a front of its own here, which asks Kubernetes whose token it sees.
	credentials := f.credentials.Load()
	api := httptest.NewUnstartedServer(k.reviewTokens(f.api.Config.Handler, credentials.token))
	api.EnableHTTP2, api.TLS = true, credentials.api
	api.StartTLS()
	defer api.Close()
	script := fmt.Sprintf(`#!/bin/sh
case "$*" in
*"port-forward "*"=ate-system service/api :443") to=%s ;;
*"port-forward "*"=ate-system service/atenet-router :443") to=%s ;;
*"port-forward "*"=axsync service/redis :6379") to=127.0.0.1:%s ;;
*) exec %q "$@" ;;
esac
echo "Forwarding from $to -> 1"
exec sleep 600`, api.Listener.Addr(), f.router.Listener.Addr(), redisPort, kubectl)
	testbed.WriteProgram(t, filepath.Join(dir, "kubectl"), script)

	laptop := &gitFleet{Repo: f.Repo, t: t, env: []string{
		"PATH=" + dir + string(os.PathListSeparator) + os.Getenv("PATH"), "HOME=" + filepath.Dir(k.config), "KUBECONFIG=" + k.config,
		"AXSYNC_CONTEXT=prod", "AXSYNC_REDIS=redis://redis.axsync.svc:6379", password,
	}}
	holds(t, laptop.axsync(1, nil, "plan"), "is Substrate installed?")
	k.do(fmt.Sprintf(`apiVersion: certificates.k8s.io/v1beta1
kind: ClusterTrustBundle
metadata: {name: "servicedns.podcert.ate.dev:identity:a", labels: {podcert.ate.dev/canarying: live}}
spec: {signerName: servicedns.podcert.ate.dev/identity, trustBundle: %q}`, credentials.authority.PEM), "create", "--filename=-")
	holds(t, laptop.axsync(1, nil, "plan", "--service-account=axsync/absent"), `"absent" not found`, "--service-account")
	laptop.axsync(0, nil, "plan", "--detailed-exitcode")
	holds(t, laptop.axsync(0, nil, "doctor", "--router-cert", f.file("credential-bundle.pem")), "ok       router", "ok       redis:")
}

// reviewTokens swaps a token of our account, for the API's audience, for the one that next knows.
func (k kubernetes) reviewTokens(next http.Handler, known string) http.Handler {
	var reviewed sync.Map
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		token := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
		review, _ := reviewed.LoadOrStore(token, sync.OnceValue(func() string {
			user, _ := k.try(fmt.Sprintf(`{"apiVersion": "authentication.k8s.io/v1", "kind": "TokenReview", "spec": {"token": %q, "audiences": ["api.ate-system.svc"]}}`, token),
				"create", "--validate=false", "--filename=-", "--output=jsonpath={.status.user.username}")
			return user
		}))
		if review.(func() string)() == accountID {
			r.Header.Set("Authorization", "Bearer "+known)
		}
		next.ServeHTTP(w, r)
	})
}
