package substrate

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"google.golang.org/grpc/codes"

	"github.com/axsync/axsync/launch"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/substrate/ateapi"
)

const (
	ownerVariable = "AXSYNC_OWNER"
	imageVariable = "AXSYNC_IMAGE"

	taskPartLength  = 28
	ownerPartLength = 8
	buildPartLength = 8
	tailLength      = 1 + ownerPartLength + 1 + launch.DigestLength + 1 + buildPartLength
)

// TemplateRef names a template.
//
// The names that axsync makes read TASK-OWNER-LAUNCH-BUILD: the start of the task's name,
// and hashes of the owner, the launch spec, and the pinned images with the run. So a list
// of actors alone tells which are ours and which are stale.
type TemplateRef struct{ Atespace, Name string }

// OwnerMark is the part of a template's name that says who owns it.
func OwnerMark(owner string) string { return launch.Digest([]byte(owner))[:ownerPartLength] }

// Parts returns the owner's mark and the launch hash, or two empty strings for a name
// that axsync did not make.
func (r TemplateRef) Parts() (ownerMark, launchHash string) {
	if len(r.Name) <= tailLength || r.Name[len(r.Name)-tailLength] != '-' {
		return "", ""
	}
	ownerMark, rest, _ := strings.Cut(r.Name[len(r.Name)-tailLength+1:], "-")
	launchHash, _, _ = strings.Cut(rest, "-")
	if len(ownerMark) != ownerPartLength || len(launchHash) != launch.DigestLength {
		return "", ""
	}
	return ownerMark, launchHash
}

// IsFor reports whether an owner could have given this name to a template of the task.
func (r TemplateRef) IsFor(task manifest.Key, ownerMark string) bool {
	mark, _ := r.Parts()
	return mark == ownerMark && r.Atespace == task.Atespace && r.Name[:len(r.Name)-tailLength] == taskPart(task.Name)
}

func taskPart(name string) string { return name[:min(len(name), taskPartLength)] }

// Template is all that axsync puts into an ActorTemplate.
type Template struct {
	Owner      string
	LaunchHash string
	// Image and RunnerImage have digests.
	Image       string
	RunnerImage string
	launch.Assignment
	// Access is the secret with which whoever can read the template may fetch the task's files.
	// A template that is stored without one gets a new one, and one of the first release has none.
	Access string
	// UID is set for a template that was read.
	UID string
}

// Ref is the name under which the template is stored.
func (t *Template) Ref() TemplateRef {
	pins := []byte(t.Image + " " + t.RunnerImage + " " + t.Run)
	if len(t.Resolved) > 0 {
		answers, _ := json.Marshal(t.Resolved) // Plain data cannot fail.
		pins = append(pins, answers...)
	}
	if t.Series.RunRules != (launch.RunRules{}) || len(t.Outputs) > 0 {
		given, _ := json.Marshal([]any{t.Series.RunRules, t.Outputs})
		pins = append(pins, given...)
	}
	if branches := t.Spec.Branches(); strings.Contains(branches, "d") {
		pins = append(pins, branches...)
	}
	build := launch.Digest(pins)[:buildPartLength]
	return TemplateRef{t.Spec.Atespace, taskPart(t.Spec.Name) + "-" + OwnerMark(t.Owner) + "-" + t.LaunchHash + "-" + build}
}

func (r TemplateRef) proto() *ateapi.ObjectRef {
	return &ateapi.ObjectRef{Atespace: r.Atespace, Name: r.Name}
}

// proto builds the template. Substrate moves an actor only between equal volumes and
// mounts, so those two lists must never change.
func (t *Template) proto(ref TemplateRef) *ateapi.ActorTemplate {
	env := []*ateapi.EnvVar{{Name: ownerVariable, Value: t.Owner}, {Name: imageVariable, Value: t.Spec.Image}}
	runner, variables := launch.RunnerPath, t.Encode()
	if t.Spec.OwnRunner {
		runner, variables = launch.OwnRunnerPath, append(variables, t.OwnRunnerVariables()...)
	} else {
		variables = append(variables, launch.Variable{Name: launch.AccessVariable, Value: cmp.Or(t.Access, rand.Text())})
	}
	for _, variable := range variables {
		env = append(env, &ateapi.EnvVar{Name: variable.Name, Value: variable.Value})
	}
	trustBundle := &ateapi.TrustBundleDataSource{
		Names: []string{ateapi.GatewayBundle, ateapi.SystemBundle},
		Path:  launch.TrustBundleFile,
	}
	return &ateapi.ActorTemplate{
		Metadata: &ateapi.ResourceMetadata{Atespace: ref.Atespace, Name: ref.Name},
		Containers: []*ateapi.Container{{
			Name:            "guest",
			Image:           t.Image,
			Command:         []string{runner},
			Env:             env,
			WakeupProbe:     &ateapi.WakeupProbe{HttpGet: &ateapi.HttpGetAction{Path: launch.HealthPath, Port: launch.Port}},
			SecurityContext: &ateapi.SecurityContext{Capabilities: &ateapi.Capabilities{Add: launch.Capabilities}},
			VolumeMounts: []*ateapi.VolumeMount{
				{Name: "workspace", MountPath: launch.DurableDir},
				{Name: "trust", MountPath: launch.TrustBundleDir},
				{Name: "runner", MountPath: launch.RunnerDir},
			},
		}},
		Volumes: []*ateapi.Volume{
			{Name: "workspace", DurableDir: &ateapi.DurableDirVolumeSource{}},
			{Name: "trust", SystemInfo: &ateapi.SystemInfoVolumeSource{DataSources: []*ateapi.SystemInfoDataSource{{TrustBundle: trustBundle}}}},
			{Name: "runner", Image: &ateapi.ImageVolumeSource{Reference: t.RunnerImage}},
		},
		SnapshotConfig: &ateapi.SnapshotConfig{
			PreferredFidelity: ateapi.SnapshotFidelity_SNAPSHOT_FIDELITY_MEMORY,
			// A golden snapshot would run the command once more, in a warm-up actor.
			GoldenSnapshotConfig: &ateapi.GoldenSnapshotConfig{Mode: ateapi.GoldenSnapshotMode_GOLDEN_SNAPSHOT_MODE_DISABLED},
		},
		Resources: &ateapi.ResourceRequirements{
			Limits: &ateapi.Resources{CpuMillicores: t.Spec.Limits.CPUMillis, MemoryBytes: t.Spec.Limits.MemoryBytes},
		},
	}
}

// Template reads a template back. One that axsync did not make has no Owner and no Assignment.
func (c *Client) Template(ctx context.Context, ref TemplateRef) (*Template, error) {
	stored, err := c.api.GetActorTemplate(ctx, &ateapi.GetActorTemplateRequest{ActorTemplate: ref.proto()})
	if err != nil {
		return nil, ignore(err, codes.NotFound)
	}
	template := &Template{UID: stored.GetMetadata().GetUid()}
	for _, volume := range stored.GetVolumes() {
		if volume.GetImage() != nil {
			template.RunnerImage = volume.GetImage().GetReference()
		}
	}
	env := envOf(stored)
	for _, container := range stored.GetContainers() {
		template.Image = container.GetImage()
	}
	if _, template.LaunchHash = ref.Parts(); template.LaunchHash == "" {
		return template, nil
	}
	template.Assignment, err = launch.Decode(func(name string) string { return env[name] })
	if err != nil && !errors.Is(err, launch.ErrNoAssignment) {
		return nil, fmt.Errorf("template %s/%s: %w", ref.Atespace, ref.Name, err)
	}
	template.Owner, template.Access = env[ownerVariable], env[launch.AccessVariable]
	return template, nil
}

// Templates lists the templates of an atespace. Like Actors, it can skip one.
func (c *Client) Templates(ctx context.Context, atespace string) ([]TemplateRef, error) {
	var refs []TemplateRef
	err := c.eachTemplate(ctx, atespace, func(metadata *ateapi.ResourceMetadata) {
		refs = append(refs, TemplateRef{atespace, metadata.GetName()})
	})
	return refs, err
}

func (c *Client) eachTemplate(ctx context.Context, atespace string, visit func(*ateapi.ResourceMetadata)) error {
	return readPages(500, func(options *ateapi.ListOptions) (string, error) {
		// A page of atespaces has the same wire form, less all but the metadata, so the rest is not decoded.
		page, request := &ateapi.ListAtespacesResponse{}, &ateapi.ListActorTemplatesRequest{Atespace: atespace, Options: options}
		err := c.connection.Invoke(ctx, ateapi.Control_ListActorTemplates_FullMethodName, request, page, skimming)
		for _, template := range page.GetAtespaces() {
			visit(template.GetMetadata())
		}
		return page.GetNextPageToken(), err
	})
}
