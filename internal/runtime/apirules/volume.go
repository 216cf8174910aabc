package apirules

import (
	"cmp"
	"io/fs"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/axsync/axsync/substrate/ateapi"
)

func checkMounts(mounts []*ateapi.VolumeMount, volumes []*ateapi.Volume) *fault {
	var earlier []string
	return list("volume_mounts", mounts, 0, 32, func(mount *ateapi.VolumeMount) *fault {
		declared := slices.ContainsFunc(volumes, func(v *ateapi.Volume) bool { return v.Name == mount.Name })
		overlaps := slices.ContainsFunc(earlier, func(other string) bool {
			return within(mount.MountPath, other) || within(other, mount.MountPath)
		})
		earlier = append(earlier, mount.MountPath)
		return cmp.Or(
			must("name", declared, "must name a volume of the template"),
			checkMountPath(mount.MountPath),
			must("mount_path", !overlaps, "must not equal, contain or lie inside another mount"))
	})
}

func within(inner, outer string) bool {
	rest, found := strings.CutPrefix(inner, outer)
	return found && (rest == "" || rest[0] == '/')
}

func checkMountPath(p string) *fault {
	clean := path.IsAbs(p) && path.Clean(p) == p && !strings.Contains(p, ":") && !strings.ContainsFunc(p, unicode.IsControl)
	reserved := p == "/" || p == "/dev" || within(p, "/dev/pts") || within(p, "/proc") || within(p, "/sys")
	return cmp.Or(
		length("mount_path", p, 1, 4096),
		must("mount_path", clean, "must be absolute and clean, with no ':' or control character"),
		must("mount_path", !reserved, "must not be / or /dev, or lie in /dev/pts, /proc or /sys"))
}

func checkVolume(volume *ateapi.Volume) *fault {
	return cmp.Or(
		label("name", volume.Name),
		exactlyOne("durable_dir, system_info and image",
			volume.DurableDir != nil, volume.SystemInfo != nil, volume.Image != nil),
		optional("image", volume.Image, func(image *ateapi.ImageVolumeSource) *fault { return checkImage("reference", image.Reference) }),
		optional("system_info", volume.SystemInfo, func(info *ateapi.SystemInfoVolumeSource) *fault {
			return list("data_sources", info.DataSources, 0, 8, new(infoFiles).checkSource)
		}))
}

// infoFiles is what the sources seen so far put in a system_info volume.
type infoFiles struct {
	paths       []string
	hasMetadata bool
}

func (v *infoFiles) checkSource(source *ateapi.SystemInfoDataSource) *fault {
	return cmp.Or(
		exactlyOne("actor_metadata and trust_bundle", source.ActorMetadata != nil, source.TrustBundle != nil),
		optional("actor_metadata", source.ActorMetadata, v.checkActorMetadata),
		optional("trust_bundle", source.TrustBundle, func(bundle *ateapi.TrustBundleDataSource) *fault {
			return cmp.Or(
				set("names", bundle.Names, 1, 8, itself, func(name string) *fault { return length("", name, 1, 253) }),
				v.claim(bundle.Path))
		}))
}

func (v *infoFiles) checkActorMetadata(source *ateapi.ActorMetadataDataSource) *fault {
	if v.hasMetadata {
		return &fault{problem: "may appear once in a volume"}
	}
	v.hasMetadata = true
	return set("items", source.Items, 1, 8, (*ateapi.ActorMetadataItem).GetField, func(item *ateapi.ActorMetadataItem) *fault {
		return cmp.Or(
			must("field", item.Field != 0, "is required"),
			knownEnum("field", item.Field, ateapi.ActorMetadataField_name),
			v.claim(item.Path))
	})
}

func (v *infoFiles) claim(p string) *fault {
	taken := slices.Contains(v.paths, p)
	v.paths = append(v.paths, p)
	return cmp.Or(
		length("path", p, 1, 255),
		must("path", fs.ValidPath(p) && p != "." && strings.Count(p, "/") < 16 && !strings.Contains(p, "\x00"),
			"must be a clean relative path of at most 16 segments"),
		must("path", !taken, "repeats an earlier path"))
}
