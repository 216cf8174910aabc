package apirules

import (
	"cmp"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/axsync/axsync/substrate/ateapi"
)

func checkTemplate(template *ateapi.ActorTemplate) *fault {
	limits := template.Resources.GetLimits()
	return cmp.Or(
		required("metadata", template.Metadata, checkMetadata),
		optional("worker_selector", template.WorkerSelector, checkSelector),
		set("volumes", template.Volumes, 0, 32, (*ateapi.Volume).GetName, checkVolume),
		set("containers", template.Containers, 1, 10, (*ateapi.Container).GetName, func(c *ateapi.Container) *fault {
			return cmp.Or(checkContainer(c), checkMounts(c.VolumeMounts, template.Volumes))
		}),
		in("snapshot_config", checkSnapshotConfig(template)),
		required("resources", template.Resources, checkResources),
		must("resources.limits.cpu_millicores", limits.GetCpuMillicores() > 0, "must be above 0"),
		must("resources.limits.memory_bytes", limits.GetMemoryBytes() > 0, "must be above 0"))
}

func checkSnapshotConfig(template *ateapi.ActorTemplate) *fault {
	if template.SnapshotConfig == nil {
		template.SnapshotConfig = &ateapi.SnapshotConfig{}
	}
	config := template.SnapshotConfig
	if config.GoldenSnapshotConfig == nil {
		config.GoldenSnapshotConfig = &ateapi.GoldenSnapshotConfig{}
	}
	golden := config.GoldenSnapshotConfig
	config.PreferredFidelity = cmp.Or(config.PreferredFidelity, ateapi.SnapshotFidelity_SNAPSHOT_FIDELITY_MEMORY)
	golden.Mode = cmp.Or(golden.Mode, ateapi.GoldenSnapshotMode_GOLDEN_SNAPSHOT_MODE_ENABLED)
	return cmp.Or(
		knownEnum("preferred_fidelity", config.PreferredFidelity, ateapi.SnapshotFidelity_name),
		knownEnum("golden_snapshot_config.mode", golden.Mode, ateapi.GoldenSnapshotMode_name))
}

func checkResources(resources *ateapi.ResourceRequirements) *fault {
	return cmp.Or(
		between("limits.cpu_millicores", resources.Limits.GetCpuMillicores(), 0, 999999),
		between("limits.memory_bytes", resources.Limits.GetMemoryBytes(), 0, math.MaxInt64))
}

func checkContainer(container *ateapi.Container) *fault {
	word := func(text string) *fault { return length("", text, 0, 4096) }
	return cmp.Or(
		label("name", container.Name),
		checkImage("image", container.Image),
		list("command", container.Command, 0, 64, word),
		list("args", container.Args, 0, 64, word),
		set("env", container.Env, 0, 32, (*ateapi.EnvVar).GetName, checkVariable),
		optional("wakeup_probe", container.WakeupProbe, checkProbe),
		optional("security_context.capabilities", container.SecurityContext.GetCapabilities(), checkCapabilities),
		optional("resources", container.Resources, checkResources))
}

func checkImage(field, image string) *fault {
	repository, digest, _ := strings.Cut(image, "@sha256:")
	pinned := repository != "" && !strings.ContainsAny(repository, " \t\n@") &&
		len(digest) == 64 && strings.Trim(digest, "0123456789abcdef") == ""
	return cmp.Or(length(field, image, 1, 512), must(field, pinned, "must be an image with a sha256 digest"))
}

func checkVariable(variable *ateapi.EnvVar) *fault {
	printable := !strings.ContainsFunc(variable.Name, func(r rune) bool { return r < ' ' || r > '~' || r == '=' })
	return cmp.Or(
		length("name", variable.Name, 1, 256),
		must("name", printable, "must be printable ASCII without '='"),
		length("value", variable.Value, 0, 32768))
}

var urlPath = regexp.MustCompile(`^/([-A-Za-z0-9._~!$&'()*+,;=:@/]|%[0-9A-Fa-f]{2})*$`)

func checkProbe(probe *ateapi.WakeupProbe) *fault {
	probe.TimeoutSeconds = cmp.Or(probe.TimeoutSeconds, 30)
	return cmp.Or(
		between("timeout_seconds", probe.TimeoutSeconds, 1, 3600),
		required("http_get", probe.HttpGet, func(get *ateapi.HttpGetAction) *fault {
			get.Path = cmp.Or(get.Path, "/")
			return cmp.Or(
				length("path", get.Path, 1, 1024),
				matches("path", get.Path, urlPath, "must be a URL path with a leading '/' and no query or fragment"),
				between("port", get.Port, 1, 65535))
		}))
}

var (
	capabilityName = regexp.MustCompile(`^[A-Z][A-Z_]*$`)
	grantable      = []string{
		"AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL",
		"NET_BIND_SERVICE", "SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT",
	}
)

func checkCapabilities(capabilities *ateapi.Capabilities) *fault {
	return cmp.Or(
		set("add", capabilities.Add, 0, 64, itself, func(name string) *fault {
			return must("", slices.Contains(grantable, name), "is not a capability that can be added")
		}),
		set("drop", capabilities.Drop, 0, 64, itself, func(name string) *fault {
			return matches("", name, capabilityName, "must be a capability's name or ALL")
		}))
}
