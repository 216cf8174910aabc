package main

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"

	"golang.org/x/sync/errgroup"
)

const (
	containersAtOnce = 2
	nobody           = 65534
)

// runcConfig is what `runc spec --rootless` writes, with a network namespace and the host's /usr, and without /sys.
const runcConfig = `{
	"ociVersion": "1.0.2", "hostname": "bench", "root": {"path": "root", "readonly": true},
	"process": {"args": ["cat"], "env": ["PATH=/usr/bin"], "cwd": "/", "noNewPrivileges": true},
	"mounts": [
		{"destination": "/proc", "type": "proc", "source": "proc"},
		{"destination": "/dev", "type": "tmpfs", "source": "tmpfs", "options": ["nosuid", "mode=755"]},
		{"destination": "/dev/pts", "type": "devpts", "source": "devpts", "options": ["newinstance", "ptmxmode=0666"]},
		{"destination": "/dev/shm", "type": "tmpfs", "source": "shm", "options": ["nosuid", "nodev"]},
		{"destination": "/dev/mqueue", "type": "mqueue", "source": "mqueue"},
		{"destination": "/usr", "type": "none", "source": "/usr", "options": ["rbind", "ro"]}],
	"linux": {
		"uidMappings": [{"containerID": 0, "hostID": %d, "size": 1}], "gidMappings": [{"containerID": 0, "hostID": %d, "size": 1}],
		"namespaces": [{"type": "pid"}, {"type": "ipc"}, {"type": "uts"}, {"type": "mount"}, {"type": "user"}, {"type": "network"}],
		"maskedPaths": ["/proc/acpi", "/proc/asound", "/proc/kcore", "/proc/keys", "/proc/latency_stats", "/proc/timer_list",
			"/proc/timer_stats", "/proc/sched_debug", "/proc/scsi"],
		"readonlyPaths": ["/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger"]}}`

// besideContainers starts as many containers as there were tasks, with runc and with bubblewrap.
func besideContainers(ours cost) {
	bundle := must(os.MkdirTemp("/tmp", "axbench"))
	defer os.RemoveAll(bundle)
	uid, gid := os.Getuid(), os.Getgid()
	var user *syscall.Credential
	if uid == 0 {
		// Root's runc would make cgroups on this machine.
		uid, gid, user = nobody, nobody, &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	root := filepath.Join(bundle, "root")
	write(filepath.Join(bundle, "config.json"), fmt.Sprintf(runcConfig, uid, gid))
	for _, dir := range []string{"usr", "proc", "dev"} {
		check(os.MkdirAll(filepath.Join(root, dir), 0o755))
	}
	for _, link := range []string{"lib", "lib64"} {
		check(os.Symlink("usr/"+link, filepath.Join(root, link)))
	}
	check(os.Chown(bundle, uid, gid))
	check(os.Chown(root, uid, gid))
	for _, peer := range []struct {
		name string
		args func(id string) []string
	}{
		{"runc", func(id string) []string {
			// A user may have 200 keyrings, and runc makes one for each container.
			return []string{"--root", filepath.Join(bundle, "state"), "--rootless", "true", "run", "--no-new-keyring", id}
		}},
		{"bwrap", func(string) []string {
			return []string{"--unshare-all", "--ro-bind", root, "/", "--ro-bind", "/usr", "/usr", "--proc", "/proc", "--dev", "/dev", "/usr/bin/cat"}
		}},
	} {
		theirs := startContainers(func(i int) *exec.Cmd {
			command := exec.Command(peer.name, peer.args(filepath.Base(bundle)+"-"+strconv.Itoa(i))...)
			command.Dir, command.Env, command.SysProcAttr = bundle, []string{}, &syscall.SysProcAttr{Credential: user}
			return command
		})
		row(fmt.Sprintf("%s, rootless, %d at a time; axsync over it", peer.name, containersAtOnce), "%8.3f s %6.0f a second %6.2fx",
			theirs.time.Seconds(), float64(*starts)/theirs.time.Seconds(), ratio(theirs.time, ours.time))
	}
}

// startContainers times them until each one's cat has echoed a byte. As the tasks do, they all stay until the last is up.
func startContainers(container func(i int) *exec.Cmd) cost {
	var starting errgroup.Group
	starting.SetLimit(containersAtOnce)
	stops := make([]func(), *starts)
	defer func() {
		for _, stop := range stops {
			if stop != nil {
				stop()
			}
		}
	}()
	return timed(func() {
		for i := range stops {
			starting.Go(func() (err error) {
				stops[i], err = startContainer(container(i))
				return err
			})
		}
		check(starting.Wait())
	})
}

func startContainer(command *exec.Cmd) (stop func(), err error) {
	var complaint bytes.Buffer
	command.Stderr = &complaint
	input, output := must(command.StdinPipe()), must(command.StdoutPipe())
	if err := command.Start(); err != nil {
		return nil, err
	}
	stop = func() { _, _ = input.Close(), command.Wait() }
	_, _ = io.WriteString(input, "x")
	if _, err := io.ReadFull(output, make([]byte, 1)); err != nil {
		stop()
		return nil, fmt.Errorf("%s: %s", command, &complaint)
	}
	return stop, nil
}
