package manifest_test

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/axsync/axsync/manifest"
)

const (
	lfsPointer = "version https://git-lfs.github.com/spec/v1\noid sha256:4d7a214614ab2935c943f9e0ff69d22e\nsize 120\n"
	underSops  = "apiVersion: ENC[AES256_GCM,data:a]\nkind: ENC[AES256_GCM,data:b]\nmetadata: {name: 'ENC[c]'}\n%s: {}\nsops: {mac: 'ENC[d]'}\n"
	twoEnvs    = "environments: {prod: {include: [keep.yaml, 'team/*.yaml']}, dev: {include: [dev]}}"
)

// removalOf loads a fleet that lacks the task t, and gives what stands against its removal.
func removalOf(lastFile string, changed files) string {
	all := files{"keep.yaml": object("Task", "keep", "")}
	maps.Copy(all, changed)
	var options manifest.Options
	if strings.Contains(all["axsync.yaml"], "environments") {
		options.Env = "prod"
	}
	result := manifest.NewLoader(options).Load(all.fs())
	if len(result.Errors) > 0 {
		return fmt.Sprint(result.Errors)
	}
	if err := result.Fleet.ProveAbsent(key(manifest.KindTask, "t"), lastFile); err != nil {
		return err.Error()
	}
	return ""
}

func TestATaskThatIsOnlyUnseenIsNotRemoved(t *testing.T) {
	for want, changed := range map[string]files{
		"team/t.yaml: error: cannot be read: it is a Git LFS pointer": {"team/t.yaml": lfsPointer},
		"moved.yaml: error: cannot be read: it is a Git LFS pointer":  {"moved.yaml": lfsPointer},
		"git-annex pointer":                {"team/t.yaml": "/annex/objects/SHA256E-s1--a.yaml\n"},
		"git-crypt":                        {"team/t.yaml": "\x00GITCRYPT\x00\x93\x01"},
		"filled with NUL":                  {"team/t.yaml": strings.Repeat("\x00", 1<<20)},
		"encrypted with sops":              {"team/t.yaml": fmt.Sprintf(underSops, "spec")},
		"conflict marker":                  {"team/t.yaml": "<<<<<<< HEAD\n" + task("") + "=======\n" + task("debug: true") + ">>>>>>> other\n"},
		"Ansible Vault":                    {"team/t.yaml": "$ANSIBLE_VAULT;1.1;AES256\n6238\n"},
		"it is empty":                      {"team/t.yaml": ""},
		"only text":                        {"team/t.yaml": "../elsewhere/t.yaml"},
		"another tool's file":              {"team/t.yaml": "{{ include \"task\" . }}\n{{- end }}"},
		"nothing in it looks like":         {"team/t.yaml": strings.Repeat("QUJD", 1<<16)},
		"lies in team, and it is a symbol": {"team": "-> gone"},
		"leads out of the fleet's root":    {"team": "-> ../team"},
		"may be in shared":                 {"shared": "-> ../other/team"},
		"may be in team/t.yaml.gpg":        {"team/t.yaml.gpg": "\x85\x02\x0c\x03\xff"},
		"may be in sealed/t.yml":           {"sealed/t.yml": "-----BEGIN AGE ENCRYPTED FILE-----\nYWdl\n"},
		"team/t.ymal still defines it":     {"team/t.ymal": task("")},
		"old.yaml.off still defines it":    {"old.yaml.off": task("")},
		"team/t still defines it":          {"team/t": task("")},
		"all.json still defines it":        {"all.json": `{"apiVersion": "ax.io/v1alpha1", "kind": "Task", "metadata": {"name": "t"}}`},
		"team/t.yaml.j2 still defines it":  {"team/t.yaml.j2": "{% if on %}\n" + task("") + "{% endif %}\n"},
		"it is in .github":                 {".github/agents/x.yaml": task("")},
		"`axsync adopt`":                   {"team/axsync.yaml": "", "team/t.yaml": task("")},
		"runtime's home":                   {"team/.axsync-home": "", "team/t.yaml": task("")},
		"no environment includes it":       {"axsync.yaml": twoEnvs, "team/u.yaml": "a: b", "team/t.yml": task("")},
		`"team/*.yaml" matches no`:         {"axsync.yaml": twoEnvs, "teams/t.yaml": task("")},
	} {
		if got := removalOf("team/t.yaml", changed); !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestARemovalThatIsMeantGoesThrough(t *testing.T) {
	for name, changed := range map[string]files{
		"the file is deleted":            {},
		"the document is deleted":        {"team/t.yaml": object("Task", "u", "")},
		"it is commented out":            {"team/t.yaml": "# " + strings.ReplaceAll(task(""), "\n", "\n# ")},
		"only a separator is left":       {"team/t.yaml": "---\n"},
		"its directory is excluded":      {"axsync.yaml": "exclude: [team]", "team/t.yaml": task("")},
		"it moves to what is excluded":   {"axsync.yaml": "exclude: ['**/*.off']", "team/t.yaml.off": task("")},
		"it moves to another env":        {"axsync.yaml": twoEnvs, "team/u.yaml": "a: b", "dev/t.yaml": task("")},
		"include no longer names it":     {"axsync.yaml": "environments: {prod: {include: [keep.yaml]}}", "team/t.yaml": task("")},
		"editors left copies":            {"team/t.yaml~": task(""), "team/t.yaml.orig": task(""), "team/.#t.yaml": "-> me@host"},
		"a backup lies beside its file":  {"team/t.yaml": "---\n", "team/t.yaml.bak": task("")},
		"a page shows it":                {"team/t.md": "# t\n\n```yaml\n" + task("") + "```\n", "team/t.png": "\x89PNG\xff"},
		"a namesake is in another space": {"t.yaml.off": object("Task", "t, atespace: other", "")},
		"unrelated places are unread":    {"bin/python": "-> /usr/bin/python3", "empty.yaml": "", "secrets.yaml": fmt.Sprintf(underSops, "data")},
	} {
		if got := removalOf("team/t.yaml", changed); got != "" {
			t.Errorf("%s: %s", name, got)
		}
	}
}

func TestWithNoRecordOfTheFileEveryBlindSpotCounts(t *testing.T) {
	equal(t, removalOf("", files{"README.md": "# Fleet"}), "")
	for want, changed := range map[string]files{
		"may be in any": {"any": "-> gone"}, "may be in any.yaml": {"any.yaml": ""}, "any.txt still defines it": {"any.txt": task("")},
	} {
		if got := removalOf("", changed); !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestTheSearchHasALimit(t *testing.T) {
	large := object("Task", "other", "") + strings.Repeat("#", 17<<20)
	if got := removalOf("t.yaml", files{"a.txt": large, "b.txt": large}); !strings.Contains(got, "such as b.txt, hold over 32 MiB") {
		t.Error(got)
	}
}

func TestAMatrixMemberIsFoundByItsTask(t *testing.T) {
	fleet := valid(t, load(files{"axsync.yaml": "defaults: {matrix: {count: 2}}", "u.yaml": object("Task", "u", ""), "t.yaml.off": task("")}))
	equal(t, fleet.ProveAbsent(key(manifest.KindTask, "t-1"), "t.yaml") != nil, true)
	equal(t, fleet.ProveAbsent(key(manifest.KindTask, "u-2"), "u.yaml"), nil)
}
