package cli

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	shellBlock = regexp.MustCompile("(?s)```sh\n(.*?)```")
	shellCall  = regexp.MustCompile(`(?m)(?:^|\| |go run \./cmd/)axsync ([^#|&>;\n]+)`)
	inlineCall = regexp.MustCompile("`axsync ([a-z][^`]*)`")
	localLink  = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	heading    = regexp.MustCompile(`(?m)^#+ (.*)`)
	notInSlug  = regexp.MustCompile(`[^\w -]`)
)

func TestTheManualsCommandsParseAndItsLinksLeadSomewhere(t *testing.T) {
	top, _ := filepath.Glob("../../*.md")
	pages, _ := filepath.Glob("../../docs/*.md")
	guides, _ := filepath.Glob("../../docs/guides/*.md")
	if len(top) == 0 || len(pages) == 0 || len(guides) == 0 {
		t.Fatal("the manual was not found")
	}
	for _, page := range slices.Concat(top, pages, guides) {
		content, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		text := strings.ReplaceAll(string(content), "\\\n", " ")
		calls := inlineCall.FindAllStringSubmatch(text, -1)
		for _, block := range shellBlock.FindAllStringSubmatch(text, -1) {
			calls = append(calls, shellCall.FindAllStringSubmatch(block[1], -1)...)
		}
		for _, call := range calls {
			if filepath.Base(page) != "commands.md" {
				checkParses(t, page, call[1])
			}
		}
		for _, link := range localLink.FindAllStringSubmatch(text, -1) {
			target := filepath.Join(filepath.Dir(page), cmp.Or(link[1], filepath.Base(page)))
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", page, err)
			} else if link[2] != "" && !slices.Contains(anchorsOf(t, target), link[2]) {
				t.Errorf("%s: %s has no heading #%s", page, target, link[2])
			}
		}
	}
}

func anchorsOf(t *testing.T, page string) (anchors []string) {
	content, err := os.ReadFile(page)
	if err != nil {
		t.Fatal(err)
	}
	for _, title := range heading.FindAllStringSubmatch(string(content), -1) {
		anchors = append(anchors, strings.ReplaceAll(notInSlug.ReplaceAllString(strings.ToLower(title[1]), ""), " ", "-"))
	}
	return anchors
}
