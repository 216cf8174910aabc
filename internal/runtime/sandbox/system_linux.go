package sandbox

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
)

// systemPatterns are what HostImage shows. Of /etc, they are only parts that hold no secret, which
// rules out the settings of package managers, Git and shells, whoever may read them.
var systemPatterns = strings.Fields(`
	/usr /bin /sbin /lib /lib32 /lib64 /libx32
	/etc/alternatives /etc/ld.so.cache /etc/ld.so.conf /etc/ld.so.conf.d /etc/ld-musl-*.path
	/etc/ssl/openssl.cnf /etc/pki/tls/openssl.cnf /etc/crypto-policies /etc/gnutls
	/etc/os-release /etc/debian_version /etc/lsb-release /etc/redhat-release /etc/dpkg/origins
	/etc/localtime /etc/timezone /etc/locale.alias /etc/papersize /etc/shells /etc/inputrc /etc/terminfo
	/etc/protocols /etc/services /etc/rpc /etc/netconfig /etc/gai.conf
	/etc/mime.types /etc/magic /etc/magic.mime /etc/xml /etc/sgml
	/etc/fonts /etc/ghostscript /etc/groff /etc/manpath.config /etc/texmf /etc/ImageMagick-* /etc/libreoffice
	/etc/java-*/security /etc/java-*/jfr /etc/java-*/*.cfg /etc/java-*/logging.properties /etc/java-*/psfont*
	/etc/java/*/*/conf/security /etc/java/*/*/lib /etc/java/*/*/conf/logging.properties
	/etc/maven/m2.conf /etc/maven/logging /etc/python3 /etc/python3.* /etc/php/*/mods-available /etc/php/*/cli/conf.d
	/etc/R/Makeconf /etc/R/Renviron /etc/R/ldpaths /etc/R/repositories /etc/mono/config /etc/clang /etc/gdb /etc/vim
	/etc/chromium.d/default-flags`)

var (
	systemFiles = map[string]string{
		passwdFile:           "root:x:0:0:root:/root:/bin/sh\nnobody:x:65534:65534:nobody:/:/bin/false\n",
		groupFile:            "root:x:0:\nnogroup:x:65534:\n",
		"/etc/nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
	}
	systemLinks = map[string]string{"/etc/mtab": "/proc/self/mounts"}
)

// processorLists are all that a sandbox has of the host's /sys. lscpu and numerical libraries fail without them.
func processorLists() map[string]string {
	files := map[string]string{}
	for _, name := range []string{"online", "possible", "present", "kernel_max"} {
		path := "/sys/devices/system/cpu/" + name
		if text, err := os.ReadFile(path); err == nil {
			files[path] = string(text)
		}
	}
	return files
}

func systemMounts() (mounts []Mount) {
	for _, pattern := range systemPatterns {
		paths, _ := filepath.Glob(pattern) // fails only for a bad pattern
		for _, path := range paths {
			mounts = append(mounts, Mount{Path: path, HostDir: path})
		}
	}
	return mounts
}

// hostSystem carries the host's system directories into a sandbox.
type hostSystem struct {
	grafts []graft
	links  map[string]string
	hidden []string
}

func (s *hostSystem) take(mounts []Mount, hidden []string) error {
	s.links = maps.Clone(systemLinks)
	for _, mount := range mounts {
		if target, err := os.Readlink(mount.HostDir); err == nil {
			s.links[mount.Path] = target
			continue
		}
		g, err := takeGraft(mount.HostDir, mount.Path, readOnly)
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
