package cli

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/axsync/axsync/manifest"
)

// actionPlaceholder is what the example workflows name as the action.
const actionPlaceholder = "YOUR-ORG/axsync@COMMIT"

const actionNote = `axsync's action is not published, so the workflows take it from your own copy of axsync's source.
Push that to GitHub, and write its name and a commit in place of ` + actionPlaceholder + `, or give --action.
A private copy must allow access from your other repositories, under Settings, Actions.`

const workflowsNote = "The plan workflow needs no more; apply and drift need a self-hosted runner and the variables that they list."

var (
	// actionPath is where a workflow tells the action the fleet's place in the checkout.
	actionPath   = regexp.MustCompile(`command: \w+\n +path: fleet`)
	isPlainPath  = regexp.MustCompile(`^[-\w./]+$`).MatchString
	isActionName = regexp.MustCompile(`^[-\w.]+/[-\w./]+@[-\w./]+$`).MatchString
)

// workflowFiles go to the top of the work tree, or of the fleet if there is none yet.
func workflowFiles(root, action string) ([]newFile, error) {
	top := root
	for at := root; at != filepath.Dir(at); at = filepath.Dir(at) {
		if _, err := os.Lstat(filepath.Join(at, ".git")); err == nil {
			top = at
			break
		}
	}
	below := path.Clean("." + filepath.ToSlash(strings.TrimPrefix(root, top)))
	if !isPlainPath(below) {
		return nil, fmt.Errorf("a workflow cannot name the directory %q; use letters, digits, dots, hyphens and underscores", below)
	}
	if !isActionName(action) {
		return nil, fmt.Errorf("--action: %q names no action; write OWNER/NAME@COMMIT", action)
	}
	environments, anyPromotion, errs := manifest.ReadEnvironments(os.DirFS(root))
	if len(errs) > 0 {
		return nil, fmt.Errorf("the workflows depend on the fleet's environments: %s", errs[0])
	}
	return exampleFiles("workflows", func(name, content string) newFile {
		content = actionPath.ReplaceAllStringFunc(content, func(lines string) string { return path.Join(lines, below) })
		content = strings.ReplaceAll(content, actionPlaceholder, action)
		if len(environments) > 0 {
			content = forEnvironments(name, content, environments, anyPromotion)
		}
		return newFile{filepath.Join(top, ".github", "workflows", "axsync-"+name), content}
	}), nil
}

// forEnvironments makes a workflow's job run once for each environment.
func forEnvironments(name, content string, environments []string, anyPromotion bool) string {
	const chosen = "${{ matrix.environment }}"
	job := "    strategy:\n      fail-fast: false\n"
	if name == "apply.yml" {
		job += "      max-parallel: 1\n"
	}
	job += "      matrix:\n        environment: [\"" + strings.Join(environments, `", "`) + "\"]\n"
	if name != "plan.yml" {
		job += "    # Each environment on GitHub may have a target and secrets of its own.\n    environment: " + chosen + "\n"
	}
	content = strings.Replace(content, "    steps:\n", job+"    env:\n      AXSYNC_ENV: "+chosen+"\n    steps:\n", 1)
	if name == "apply.yml" && anyPromotion {
		content = strings.Replace(content, "on:\n", "on:\n  # A later run sees that a soak is over, and promotes the commit.\n  schedule:\n    - cron: \"7,37 * * * *\"\n", 1)
	}
	return content
}
