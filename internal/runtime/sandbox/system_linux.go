package sandbox

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/axsync/axsync/internal/runtime/sandbox/inside"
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
		inside.PasswdFile:    "root:x:0:0:root:/root:/bin/sh\nnobody:x:65534:65534:nobody:/:/bin/false\n",
		inside.GroupFile:     "root:x:0:\nnogroup:x:65534:\n",
		"/etc/nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
	}
	systemLinks = map[string]string{"/etc/mtab": "/proc/self/mounts"}
)

// systemLifetime is for how long one look at the host serves, so that a burst of starts shares it.
const systemLifetime = time.Second

// system is what sandboxes get of the host. Its fields are shared, and never changed.
type system struct {
	seenAt time.Time
	// common are the files of any sandbox, and the rest is for HostImage.
	common       map[string]string
	mounts       []inside.Mount
	files, links map[string]string
}

func (h *Host) currentSystem() system {
	h.looking.Lock()
	defer h.looking.Unlock()
	if time.Since(h.system.seenAt) > systemLifetime {
		h.system = lookAtSystem()
	}
	return h.system
}

func lookAtSystem() system {
	s := system{seenAt: time.Now(), common: processorLists(), files: maps.Clone(systemFiles), links: maps.Clone(systemLinks)}
	s.common["/etc/resolv.conf"] = "nameserver " + DNSAddress + "\n"
	maps.Copy(s.files, s.common)
	for _, pattern := range systemPatterns {
		paths, _ := filepath.Glob(pattern) // fails only for a bad pattern
		for _, path := range paths {
			s.add(path, path)
		}
	}
	return s
}

// add shows source at path, and a link as that link.
func (s *system) add(path, source string) {
	if target, err := os.Readlink(source); err == nil {
		s.links[path] = target
	} else {
		s.mounts = append(s.mounts, inside.Mount{Path: path, HostDir: source})
	}
}

// with adds what another tree has at some paths.
func (s system) with(mounts []inside.Mount) system {
	s.mounts, s.links = slices.Clone(s.mounts), maps.Clone(s.links)
	for _, mount := range mounts {
		s.add(mount.Path, mount.HostDir)
	}
	return s
}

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
