package sandbox

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// systemPaths are what HostImage shows. Of /etc, they are only parts that hold no secret.
var systemPaths = []string{
	"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32",
	"/etc/alternatives", "/etc/ld.so.cache", "/etc/ld.so.conf", "/etc/ld.so.conf.d",
	"/etc/ssl/certs", "/etc/ssl/cert.pem", "/etc/ssl/openssl.cnf", "/etc/ca-certificates", "/etc/crypto-policies",
	"/etc/pki/ca-trust", "/etc/pki/tls/certs", "/etc/pki/tls/cert.pem", "/etc/pki/tls/openssl.cnf",
	"/etc/fonts", "/etc/localtime", "/etc/mime.types", "/etc/os-release", "/etc/protocols", "/etc/services",
	"/etc/terminfo",
}

var systemFiles = map[string]string{
	"/etc/passwd":        "root:x:0:0:root:" + defaultHome + ":/bin/sh\nnobody:x:65534:65534:nobody:/:/bin/false\n",
	"/etc/group":         "root:x:0:\nnogroup:x:65534:\n",
	"/etc/nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
}

// hostSystem carries the host's system directories into a sandbox.
type hostSystem struct {
	grafts []graft
	links  map[string]string
	hidden []string
}

func (s *hostSystem) take(hidden []string) error {
	s.links = map[string]string{}
	for _, path := range systemPaths {
		if target, err := os.Readlink(path); err == nil {
			s.links[path] = target
			continue
		}
		g, err := takeGraft(path, path, readOnly)
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
			continue
		}
		if err != nil {
			return err
		}
		s.grafts = append(s.grafts, g)
	}
	for _, dir := range hidden {
		// What this process cannot resolve, the task cannot reach.
		if resolved, err := filepath.EvalSymlinks(dir); err == nil && s.contains(resolved) {
			s.hidden = append(s.hidden, resolved)
		}
	}
	return nil
}

func (s *hostSystem) contains(path string) bool {
	for _, g := range s.grafts {
		if strings.HasPrefix(path, g.path+"/") {
			return true
		}
	}
	return false
}

func (s *hostSystem) show() error {
	for _, g := range s.grafts {
		if err := g.attach(); err != nil {
			return err
		}
	}
	for _, dir := range s.hidden {
		if err := cover(dir); err != nil {
			return err
		}
	}
	for path, text := range systemFiles {
		if err := replaceFile(path, text); err != nil {
			return err
		}
	}
	return makeLinks(s.links)
}
