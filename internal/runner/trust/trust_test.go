package trust

import (
	"crypto/x509"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	public "golang.org/x/crypto/x509roots/fallback/bundle"

	"github.com/axsync/axsync/internal/testbed"
)

func run(t *testing.T, program string, args ...string) string {
	t.Helper()
	if _, err := exec.LookPath(program); err != nil {
		testbed.Skip(t, program+" is not installed")
	}
	output, err := exec.Command(program, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return string(output)
}

func authorities(t *testing.T) (own, known []byte) {
	server := httptest.NewTLSServer(nil)
	t.Cleanup(server.Close)
	for root := range public.Roots() {
		if _, err := x509.ParseCertificate(root.Certificate); err == nil {
			known = root.Certificate
		}
	}
	return server.Certificate().Raw, known
}

func TestAStoreGainsOnlyTheOwnAuthorityAndOnlyOnce(t *testing.T) {
	own, known := authorities(t)
	root := t.TempDir()
	testbed.Check(t, system{root}.create("/etc/pki/extracted.pem", []byte("# the image's")))
	testbed.Check(t, os.MkdirAll(root+hashedDir, 0o755))
	testbed.Check(t, os.Symlink("/etc/pki/extracted.pem", root+mainBundle))
	for range 2 {
		testbed.Check(t, Install(root, append(encode(own), encode(known)...), ""))
	}
	bundle, err := os.ReadFile(root + "/etc/pki/extracted.pem")
	testbed.Check(t, err)
	testbed.Equal(t, string(bundle), "# the image's\n"+string(encode(own)))
	hashed, _ := filepath.Glob(root + hashedDir + "/*.[0-9]")
	testbed.Equal(t, len(hashed), 1)
	testbed.Equal(t, filepath.Base(hashed[0]), strings.TrimSpace(run(t, "openssl", "x509", "-noout", "-hash", "-in", hashed[0]))+".0")
}

func TestJavaReadsAStoreThatItMadeWithoutAPassword(t *testing.T) {
	own, known := authorities(t)
	root := t.TempDir()
	store := root + "/jdk/lib/security/cacerts"
	testbed.Check(t, system{root}.create("/jdk/lib/security/known.pem", encode(known)))
	run(t, "keytool", "-J-Dkeystore.pkcs12.certProtectionAlgorithm=NONE", "-J-Dkeystore.pkcs12.macAlgorithm=NONE",
		"-importcert", "-noprompt", "-storetype", "PKCS12", "-storepass", javaPassword, "-keystore", store, "-file", filepath.Dir(store)+"/known.pem")
	testbed.Check(t, Install(root, encode(own), "/jdk"))
	listed := run(t, "keytool", "-list", "-keystore", store, "-storepass", javaPassword)
	if strings.Count(listed, "trustedCertEntry") != 2 || !strings.Contains(listed, alias(own)) {
		t.Error(listed)
	}
}
