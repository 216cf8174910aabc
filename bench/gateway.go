package main

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	apiHost = "api.example.com"
	// apiKey is long enough for the gateway to look for it in each reply.
	apiKey = "sk-bench-0123456789abcdefghijklmnopqrstuvwxyz"
	// nginx answers 403 unless the proxy has put in the key.
	nginxConfig = `daemon off; master_process off; pid %[1]s/nginx.pid; error_log %[1]s/nginx.log;
events {}
http {
  access_log off; keepalive_requests 100000000; client_body_temp_path %[1]s; proxy_temp_path %[1]s;
  fastcgi_temp_path %[1]s; uwsgi_temp_path %[1]s; scgi_temp_path %[1]s;
  server {
    listen %[2]s ssl; ssl_certificate %[1]s/server.pem; ssl_certificate_key %[1]s/server.pem; root %[1]s;
    if ($http_authorization != "Bearer ` + apiKey + `") { return 403; }
    location = /small { return 200 "%[3]s"; }
  }
}`
	squidConfig = `https_port %[2]s accel defaultsite=` + apiHost + ` tls-cert=%[1]s/server.pem
cache_peer 127.0.0.1 parent %[3]s 0 no-query no-digest no-netdb-exchange originserver tls tls-cafile=%[1]s/ca.pem ssldomain=` + apiHost + `
acl api dstdomain -n ` + apiHost + `
http_access allow api
http_access deny all
never_direct allow all
request_header_access Authorization deny all
request_header_add Authorization "Bearer ` + apiKey + `" all
cache deny all
pinger_enable off
visible_hostname bench
shutdown_lifetime 0 seconds
pid_filename none
netdb_filename none
access_log stdio:%[1]s/access.log
cache_log %[1]s/squid.log
`
	gatewayFleet = `{apiVersion: ax.io/v1alpha1, kind: Gateway, metadata: {name: g}, spec: {egress: [{https: {hostnames: [` + apiHost + `],
  effects: {replaceHeaders: [{header: Authorization, prefix: "Bearer ", credentialUri: "ate-secret://k8s.io/default/default/api/key"}]}}}]}}
---
{apiVersion: ax.io/v1alpha1, kind: Task, metadata: {name: load}, spec: {gateway: {name: g}, debug: true, command: [sleep, '1000']}}`
)

// gateway sends the same load to nginx from a task, through Squid, and directly.
func gateway() {
	servers := must(os.MkdirTemp("/tmp", "axbench"))
	defer os.RemoveAll(servers)
	check(os.Chmod(servers, 0o777)) // Squid gives up root
	writeCertificates(servers)
	write(filepath.Join(servers, "large"), strings.Repeat("x", 1<<20))
	origin, proxy := freeAddress(), freeAddress()
	write(filepath.Join(servers, "nginx.conf"), fmt.Sprintf(nginxConfig, servers, origin, strings.Repeat("x", 1000)))
	write(filepath.Join(servers, "squid.conf"), fmt.Sprintf(squidConfig, servers, proxy, strings.TrimPrefix(origin, "127.0.0.1:")))
	nginx := startServer(origin, "nginx", "-e", filepath.Join(servers, "nginx.log"), "-c", filepath.Join(servers, "nginx.conf"))
	defer stopServer(nginx)
	squid := startServer(proxy, "squid", "-N", "-n", filepath.Base(servers), "-f", filepath.Join(servers, "squid.conf"))
	defer stopServer(squid)

	r := newRig("namespaces", "SSL_CERT_FILE="+filepath.Join(servers, "ca.pem"), "AXSYNC_RESOLVE="+apiHost+"="+origin)
	defer r.close()
	secret := r.command(*binary, "local", "secret", "set", "api", "key")
	secret.Stdin = strings.NewReader(apiKey)
	measure(secret)
	write(filepath.Join(r.fleet, "fleet.yaml"), gatewayFleet)
	r.run("apply", "--yes", "--wait")

	compare := func(label, path string) {
		wrk := func(key, address string) []string {
			return []string{"-t1", "-c32", "-d3s", "-H", "Host: " + apiHost, "-H", "Authorization: Bearer " + key, "https://" + address + path}
		}
		var ours, theirs []load
		for range 5 {
			ours = append(ours, runLoad(r.command(*binary, append([]string{"exec", "load", "--", "wrk"}, wrk("placeholder", apiHost)...)...), r.runtimePID()))
			theirs = append(theirs, runLoad(exec.Command("wrk", wrk("placeholder", proxy)...), squid.Process.Pid))
		}
		direct := runLoad(exec.Command("wrk", wrk(apiKey, origin)...), nginx.Process.Pid)
		a, b := medianLoad(ours), medianLoad(theirs)
		row(label, "%s | Squid %s | direct %6.0f | %.2fx", a, b, direct.rate, a.rate/b.rate)
	}
	compare("GET of 1 KB, a second, and CPU for each", "/small")
	compare("GET of 1 MiB", "/large")
	write(filepath.Join(r.fleet, "axsync.yaml"), "gateways: [{match: {}, requests: [{host: "+apiHost+", allow: ['GET /a/**', 'GET /s*']}]}]")
	r.run("apply", "--yes")
	compare("GET of 1 KB, with request rules", "/small")
}

type load struct {
	rate float64
	// cpu is the proxy's, for each request.
	cpu time.Duration
}

func (l load) String() string { return fmt.Sprintf("%6.0f %5d µs", l.rate, l.cpu.Microseconds()) }

func medianLoad(loads []load) load {
	slices.SortFunc(loads, func(a, b load) int { return cmp.Compare(a.rate, b.rate) })
	return loads[len(loads)/2]
}

var wrkTotals = regexp.MustCompile(`(?s)(\d+) requests in.*Requests/sec: +([\d.]+)`)

func runLoad(wrk *exec.Cmd, proxyPID int) load {
	before := cpuTime([]int{proxyPID})
	output, err := wrk.CombinedOutput()
	totals := wrkTotals.FindSubmatch(output)
	if err != nil || totals == nil || strings.Contains(string(output), "Non-2xx") {
		panic(fmt.Sprintf("%v: %v\n%s", wrk.Args, err, output))
	}
	awaitRest(proxyPID)
	requests := time.Duration(must(strconv.Atoi(string(totals[1]))))
	return load{must(strconv.ParseFloat(string(totals[2]), 64)), (cpuTime([]int{proxyPID}) - before) / requests}
}

// awaitRest keeps a proxy's cleaning up, which takes Squid most of a second, out of the next one's turn.
func awaitRest(pid int) {
	const period = 100 * time.Millisecond
	await(func() bool {
		before := cpuTime([]int{pid})
		time.Sleep(period)
		return cpuTime([]int{pid})-before < period/20
	})
}

func startServer(address, program string, args ...string) *exec.Cmd {
	server := exec.Command(program, args...)
	server.Stderr = os.Stderr
	check(server.Start())
	await(func() bool { return listens(address) })
	return server
}

func stopServer(server *exec.Cmd) {
	_ = server.Process.Signal(syscall.SIGTERM)
	_ = server.Wait()
}

// writeCertificates writes ca.pem, and server.pem with the same certificate and its key.
func writeCertificates(dir string) {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: apiHost}, DNSNames: []string{apiHost}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		IsCA: true, BasicConstraintsValid: true,
	}
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))})
	write(filepath.Join(dir, "ca.pem"), string(certificate))
	write(filepath.Join(dir, "server.pem"), string(certificate)+string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(key))})))
}
