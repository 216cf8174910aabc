package main

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"
)

// guideBlock is a fenced block of a guide. One in sh is typed, and any other is a file that its first line names.
type guideBlock struct {
	section, language, text string
	// shows is the text block that follows: lines that the output must have, in order. "…" stands for anything.
	shows string
	// repeats is true after the comment "after a moment". The block is then typed until it shows that.
	repeats bool
}

var (
	guidePart = regexp.MustCompile("(?ms)^## ([^\n]*)|^(<!-- after a moment -->\n)?```(\\w+)\n(.*?)^```")
	exitsWith = regexp.MustCompile(`(?m)^(.*?) +# exits with (\d+)$`)
)

func guideBlocks(page string) (blocks []guideBlock) {
	section := ""
	for _, part := range guidePart.FindAllStringSubmatch(page, -1) {
		switch {
		case part[1] != "":
			section = part[1]
		case part[3] == "text":
			blocks[len(blocks)-1].shows = part[4]
		default:
			blocks = append(blocks, guideBlock{section: section, language: part[3], text: part[4], repeats: part[2] != ""})
		}
	}
	return blocks
}

func (b guideBlock) check(output string) error {
	rest := strings.Split(output, "\n")
	for line := range strings.Lines(b.shows) {
		words := regexp.QuoteMeta(strings.Join(strings.Fields(line), " "))
		pattern := regexp.MustCompile(`^\s*` + strings.NewReplacer(" … ", " .*", "… ", ".*", "…", ".*", " ", `\s+`).Replace(words) + `\s*$`)
		found := slices.IndexFunc(rest, pattern.MatchString)
		if found < 0 {
			return fmt.Errorf("the guide shows %q, and the output is:\n%s", line, output)
		}
		rest = rest[found+1:]
	}
	return nil
}

// guideReader types a guide into one shell, so that its directory, variables and jobs last.
type guideReader struct {
	blocks   []guideBlock
	dir      string
	keyboard io.Writer
	// failures has a line for each block: the commands that failed, or nothing.
	failures *bufio.Scanner
}

const guideShell = `set -Eo pipefail
trap 'failed="$failed line $LINENO exited with $?;"' ERR
trap 'kill $(jobs -p) 2>/dev/null; wait' EXIT
if [ -e ~/.bashrc ]; then . ~/.bashrc; fi
`

// open-guide NAME starts a shell, which reads .bashrc, for docs/guides/NAME.md. All of the page must be followed.
func openGuide(ts *testscript.TestScript, _ bool, args []string) {
	reader := &guideReader{blocks: guideBlocks(ts.ReadFile(ts.Getenv("PROJECT") + "/docs/guides/" + args[0] + ".md")), dir: testOf(ts).TempDir()}
	ts.Check(ts.Exec("env", "-0"))
	shell := exec.Command(systemProgram(ts, "bash"))
	shell.Dir, shell.Env = ts.MkAbs("."), strings.Split(strings.TrimSuffix(ts.ReadFile("stdout"), "\x00"), "\x00")
	keyboard, err := shell.StdinPipe()
	ts.Check(err)
	failures, err := shell.StdoutPipe()
	ts.Check(err)
	ts.Check(shell.Start())
	ts.Defer(func() {
		_ = keyboard.Close()
		_ = shell.Wait()
		if len(reader.blocks) > 0 {
			testOf(ts).Errorf("the guide was not followed from %q on", reader.blocks[0].section)
		}
	})
	reader.keyboard, reader.failures = keyboard, bufio.NewScanner(failures)
	_, err = io.WriteString(keyboard, guideShell)
	ts.Check(err)
	servicesOf(ts).guide = reader
}

// follow SECTION [ANSWER] goes on to the end of that section, and prints what was printed.
// A command that asks for something gets ANSWER.
func follow(ts *testscript.TestScript, _ bool, args []string) {
	reader := servicesOf(ts).guide
	inSection := func(block guideBlock) bool { return block.section == args[0] }
	if !slices.ContainsFunc(reader.blocks, inSection) {
		ts.Fatalf("the rest of the guide has no block under %q", args[0])
	}
	for slices.ContainsFunc(reader.blocks, inSection) {
		block := reader.blocks[0]
		var output string
		try := func() (err error) {
			output, err = reader.enter(ts, block, strings.Join(args[1:], " "))
			return err
		}
		if block.repeats {
			waitFor(ts, try)
		} else {
			ts.Check(try())
		}
		fmt.Fprint(ts.Stdout(), output)
		reader.blocks = reader.blocks[1:]
	}
}

func (r *guideReader) enter(ts *testscript.TestScript, block guideBlock, answer string) (output string, err error) {
	commands := exitsWith.ReplaceAllString(block.text, `code=0; $1 || code=$$?; [ $$code = $2 ]`)
	if block.language != "sh" {
		name, _, _ := strings.Cut(strings.TrimPrefix(block.text, "# "), "\n")
		commands, answer = "cat > "+name, block.text
	}
	dir, err := os.MkdirTemp(r.dir, "") // a job may go on writing to an earlier block's output
	ts.Check(err)
	ts.Check(os.WriteFile(filepath.Join(dir, "commands"), []byte(commands), 0o644))
	ts.Check(os.WriteFile(filepath.Join(dir, "answer"), []byte(answer), 0o644))
	fmt.Fprintf(r.keyboard, `failed=; . '%[1]s/commands' <'%[1]s/answer' >'%[1]s/output' 2>&1; echo "$failed"`+"\n", dir)
	if !r.failures.Scan() {
		ts.Fatalf("the shell ended in:\n%s", block.text)
	}
	output = ts.ReadFile(filepath.Join(dir, "output"))
	if r.failures.Text() != "" {
		return output, fmt.Errorf("%s\n%s\n%s", r.failures.Text(), block.text, output)
	}
	return output, block.check(output)
}
