package manifest

import (
	"cmp"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"

	"github.com/axsync/axsync/launch"
)

const defaultRef = "main"

// workspaceReader fills one Workspace from any schema's spelling.
type workspaceReader struct {
	*Workspace
	// mayBeAbsolute is false under spec.setup, whose paths stay inside the workspace.
	mayBeAbsolute bool
	serverNames   map[string]bool
}

func (v value) workspace(object Object) *Workspace {
	f := v.fields("git", "files", "skills", "mcp", "setup", "profile")
	w := workspaceReader{
		Workspace:     &Workspace{Object: object, Setup: &launch.Workspace{Name: object.Name}, profile: f.get("profile").profile()},
		mayBeAbsolute: !f.get("setup").isSet(),
		serverNames:   map[string]bool{},
	}
	content := f
	if setup := f.get("setup"); setup.isSet() {
		for _, older := range []string{"git", "files", "skills"} {
			f.either("setup", older)
		}
		content = setup.fields("git", "files", "skills", "commands", "gateway")
		w.Setup.Commands = content.get("commands").arguments(asFreeText)
		if w.setupGateway = content.get("gateway").namedReference(); w.setupGateway.name != "" {
			content.get("gateway").warn("has no effect: set-up runs inside the task, where only the Task's Gateway applies",
				"allow the hosts that set-up needs in the Task's Gateway")
		}
	}
	w.readGit(content.get("git"))
	w.readFiles(content.get("files"))
	w.readSkills(content.get("skills"))
	w.readMCP(f.get("mcp"))

	setupDigest, _ := w.Setup.Measure()
	limits := w.profile.limitsOrDefault()
	w.Digest = digestOf(setupDigest, w.profile.image, strconv.FormatInt(limits.CPUMillis, 10), strconv.FormatInt(limits.MemoryBytes, 10))
	return w.Workspace
}

func (w workspaceReader) readGit(v value) {
	dirs := map[string]bool{}
	for _, item := range v.list() {
		f := item.fields("repo", "name", "dir", "branch", "ref", "depth")
		remote := f.get("repo").required()
		ref := f.either("branch", "ref").gitWord()
		repo := launch.Repo{
			URL: remote.gitWord(),
			Ref: cmp.Or(ref, defaultRef), DefaultBranch: ref == "",
			Depth: f.get("depth").integer(0, math.MaxInt32),
		}
		if !isSandboxRepository(repo.URL) && remote.isSet() {
			if need, ok := remote.remoteEndpoint(repo.URL); ok {
				w.needs = append(w.needs, need)
			}
		}
		repo.Dir = w.checkoutDir(f, repo.URL)
		f.get("dir").unique(repo.Dir, dirs)
		w.Setup.Git = append(w.Setup.Git, repo)
	}
	// A checkout comes before those inside it, and "." before all.
	slices.SortFunc(w.Setup.Git, func(a, b launch.Repo) int {
		return cmp.Compare(path.Join("/", a.Dir)+"\x00"+a.Dir, path.Join("/", b.Dir)+"\x00"+b.Dir)
	})
}

// gitWord reads text that goes on Git's command line.
func (v value) gitWord() string {
	text := v.argument(asWord)
	if strings.HasPrefix(text, "-") || strings.ContainsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }) {
		v.fail(`cannot start with "-" or hold white space`, "")
	}
	return text
}

func (w workspaceReader) checkoutDir(f fields, remote string) string {
	name := f.get("name").word()
	if dir := f.get("dir").word(); dir != "" {
		return f.get("dir").sandboxPath(dir, w.mayBeAbsolute)
	}
	folder := launch.CheckoutFolder(name, remote)
	if folder == name {
		return f.get("name").sandboxPath(folder, false)
	}
	return f.get("repo").sandboxPath(folder, false)
}

func (w workspaceReader) readFiles(v value) {
	paths := map[string]bool{}
	for _, item := range v.list() {
		f := item.fields("path", "content")
		at := f.get("path").required()
		text := at.word()
		file := launch.File{Path: at.sandboxPath(text, w.mayBeAbsolute), Content: f.get("content").asTyped().freeText()}
		if at.isSet() && (file.Path == "." || file.Path == launch.DurableDir || strings.HasSuffix(text, "/")) {
			at.fail("must name a file, not a directory", "")
		}
		at.unique(file.Path, paths)
		w.Setup.Files = append(w.Setup.Files, file)
	}
	slices.SortFunc(w.Setup.Files, func(a, b launch.File) int { return cmp.Compare(a.Path, b.Path) })
	for _, file := range w.Setup.Files {
		for dir := path.Dir(file.Path); dir != "." && dir != "/"; dir = path.Dir(dir) {
			if paths[dir] {
				v.fail("uses "+quote(dir)+" as a file and as a directory", "")
			}
		}
	}
}

func (w workspaceReader) readSkills(v value) {
	f := v.fields("path", "registries")
	for _, item := range f.get("registries").list() {
		w.Setup.SkillRegistries = append(w.Setup.SkillRegistries, w.registry(item.fields("provider", "project", "query"), true))
		w.Setup.SkillsPath = launch.DefaultSkillsPath
	}
	if text := f.get("path").word(); text != "" {
		w.Setup.SkillsPath = f.get("path").sandboxPath(text, true)
	}
	slices.SortFunc(w.Setup.SkillRegistries, compareRegistries)
}

func (w workspaceReader) readMCP(v value) {
	if v.is(yaml.SequenceNode) {
		w.readServers(v)
	} else {
		f := v.fields("servers", "registries")
		w.readServers(f.get("servers"))
		for _, item := range f.get("registries").list() {
			entry := item.fields("provider", "project", "query", "servers")
			w.Setup.MCPRegistries = append(w.Setup.MCPRegistries, w.registry(entry, false))
			w.readServers(entry.get("servers"))
		}
	}
	slices.SortFunc(w.Setup.MCPServers, func(a, b launch.MCPServer) int { return cmp.Compare(a.Name, b.Name) })
	slices.SortFunc(w.Setup.MCPRegistries, compareRegistries)
}

func (w workspaceReader) readServers(v value) {
	for _, item := range v.list() {
		f := item.fields("name", "endpoint", "command", "args")
		server := launch.MCPServer{
			Name:     f.get("name").required().word(),
			Endpoint: f.get("endpoint").word(),
			Command:  f.get("command").argument(asFreeText),
			Args:     f.get("args").arguments(asFreeText),
		}
		f.get("name").unique(server.Name, w.serverNames)
		switch {
		case server.Endpoint == "" && server.Command == "":
			item.fail("needs an endpoint or a command", "")
		case server.Endpoint != "" && (server.Command != "" || server.Args != nil):
			item.warn("has an endpoint, so its command and args have no effect", "keep one")
			server.Command, server.Args = "", nil
		}
		if server.Endpoint != "" && !isLoopbackURL(server.Endpoint) {
			if need, ok := f.get("endpoint").remoteEndpoint(server.Endpoint); ok {
				w.needs = append(w.needs, need)
			}
		}
		w.Setup.MCPServers = append(w.Setup.MCPServers, server)
	}
}

// isSandboxRepository reports whether a remote is a path or a file URL, which need no egress.
func isSandboxRepository(remote string) bool {
	return path.IsAbs(remote) || strings.HasPrefix(remote, "file://")
}
