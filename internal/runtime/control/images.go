package control

import (
	"maps"
	"slices"
	"time"

	"github.com/axsync/axsync/internal/parallel"
)

// collectPause lets a pass that deletes many templates cause few collections.
const collectPause = time.Second

// collectImages removes the images that no template names: at the start, and after each deletion of one.
func (s *Server) collectImages() {
	for parallel.Pause(s.life, collectPause) == nil {
		if err := s.driver.CollectImages(s.namedImages()); err != nil {
			s.logger.Warn("could not remove unused images", "err", err)
		}
		select {
		case <-s.templateDeleted:
		case <-s.life.Done():
		}
	}
}

func (s *Server) namedImages() []string {
	s.mu.RLock()
	defer s.mu.RUnlock()
	images := map[string]bool{}
	for _, template := range s.templates.From("") {
		images[template.Containers[0].Image] = true
		for _, volume := range template.Volumes {
			images[volume.GetImage().GetReference()] = true
		}
	}
	return slices.Collect(maps.Keys(images))
}
