package driver

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/axsync/axsync/launch"
	"github.com/axsync/axsync/substrate/ateapi"
)

// sharedInfo keeps, for the runtime's life, one copy of each volume that is the same for every actor.
type sharedInfo struct {
	dir     string
	mu      sync.Mutex
	written map[string]bool
}

// systemInfo returns the directory that has a volume's files: own, if they tell of the actor.
func (n *namespaces) systemInfo(own string, actor *ateapi.ResourceMetadata, info *ateapi.SystemInfoVolumeSource) (string, error) {
	var bundles []byte
	for _, source := range info.DataSources {
		if source.ActorMetadata != nil {
			return own, n.writeSystemInfo(own, actor, info)
		}
		bundles = fmt.Appendf(bundles, "%q%q", source.TrustBundle.GetPath(), source.TrustBundle.GetNames())
	}
	dir := filepath.Join(n.info.dir, launch.Digest(bundles))
	n.info.mu.Lock()
	defer n.info.mu.Unlock()
	if n.info.written[dir] {
		return dir, nil
	}
	err := errors.Join(os.RemoveAll(dir), n.writeSystemInfo(dir, actor, info))
	n.info.written[dir] = err == nil
	return dir, err
}

func (n *namespaces) writeSystemInfo(dir string, actor *ateapi.ResourceMetadata, info *ateapi.SystemInfoVolumeSource) error {
	fields := map[ateapi.ActorMetadataField]string{
		ateapi.ActorMetadataField_ACTOR_METADATA_FIELD_NAME:     actor.Name,
		ateapi.ActorMetadataField_ACTOR_METADATA_FIELD_ATESPACE: actor.Atespace,
		ateapi.ActorMetadataField_ACTOR_METADATA_FIELD_UID:      actor.Uid,
	}
	files := map[string][]byte{}
	for _, source := range info.DataSources {
		for _, item := range source.ActorMetadata.GetItems() {
			files[item.Path] = []byte(fields[item.Field])
		}
		if bundle := source.TrustBundle; bundle != nil {
			roots, err := n.trustBundle(bundle.Names)
			if err != nil {
				return err
			}
			files[bundle.Path] = roots
		}
	}
	err := os.MkdirAll(dir, 0o755)
	for name, content := range files {
		path := filepath.Join(dir, name)
		err = errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, content, 0o444))
	}
	return errors.Join(err, filepath.WalkDir(dir, makeReadable))
}

// makeReadable undoes the umask, since a task may run as another user.
func makeReadable(path string, entry fs.DirEntry, err error) error {
	if err != nil {
		return err
	}
	if entry.IsDir() {
		return os.Chmod(path, 0o755)
	}
	return os.Chmod(path, 0o444)
}

func (n *namespaces) trustBundle(names []string) (bundle []byte, err error) {
	for _, name := range names {
		switch name {
		case ateapi.GatewayBundle:
			bundle = append(bundle, n.gateway.AuthorityPEM()...)
		case ateapi.SystemBundle:
			bundle = append(bundle, n.gateway.RootsPEM()...)
		default:
			return nil, fmt.Errorf("there is no trust bundle %q", name)
		}
	}
	return bundle, nil
}
