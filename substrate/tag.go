package substrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/axsync/axsync/substrate/ateapi"
)

// Tag is a copy of a task's files, from which a fork starts.
type Tag struct {
	Atespace, Name string
	Created        time.Time
	// Template is the one under which the tag was taken, and on which a fork must be created.
	// It is zero when that template is gone.
	Template TemplateRef
}

// TagName gives a new tag's name, which says whose it is.
func TagName(fork, ownerMark string, now time.Time) string {
	return taskPart(fork) + "-" + ownerMark + "-" + now.UTC().Format("060102-150405")
}

// IsOwnedBy reports whether TagName gave the name.
func (t Tag) IsOwnedBy(ownerMark string) bool { return strings.Contains(t.Name, "-"+ownerMark+"-") }

// Tags lists the tags of an atespace.
func (c *Client) Tags(ctx context.Context, atespace string) ([]Tag, error) {
	var stored []*ateapi.Tag
	err := readPages(1000, func(options *ateapi.ListOptions) (string, error) {
		page, err := c.api.ListTags(ctx, &ateapi.ListTagsRequest{Atespace: atespace, Options: options})
		stored = append(stored, page.GetTags()...)
		return page.GetNextPageToken(), err
	})
	if err != nil || len(stored) == 0 {
		return nil, err
	}
	// A tag knows its template only by uid.
	templates, err := c.TemplatesByUID(ctx, atespace)
	tags := make([]Tag, len(stored))
	for i, tag := range stored {
		metadata := tag.GetMetadata()
		tags[i] = Tag{atespace, metadata.GetName(), metadata.GetCreateTime().AsTime(), templates[tag.GetStatus().GetActorTemplateUid()]}
	}
	return tags, err
}

// TemplatesByUID is for tags and snapshots, which have no template's name.
func (c *Client) TemplatesByUID(ctx context.Context, atespace string) (map[string]TemplateRef, error) {
	templates := map[string]TemplateRef{}
	err := c.eachTemplate(ctx, atespace, func(metadata *ateapi.ResourceMetadata) {
		templates[metadata.GetUid()] = TemplateRef{atespace, metadata.GetName()}
	})
	return templates, err
}

// TagTemplate returns the template on which a fork of the tag must be created.
func (c *Client) TagTemplate(ctx context.Context, atespace, name string) (TemplateRef, error) {
	tags, err := c.Tags(ctx, atespace)
	for _, tag := range tags {
		if tag.Name == name && tag.Template.Name != "" {
			return tag.Template, nil
		}
	}
	return TemplateRef{}, cmp.Or(err, errors.New("the template under which its files were saved is gone; they can be read again once it has run"))
}

// CreateTag copies a suspended actor's files.
func (w *Writer) CreateTag(ctx context.Context, actor *Actor, name string) error {
	_, err := w.api.CreateTag(ctx, &ateapi.CreateTagRequest{Tag: &ateapi.Tag{
		Metadata:    &ateapi.ResourceMetadata{Atespace: actor.Atespace, Name: name},
		Scope:       ateapi.TagScope_TAG_SCOPE_ATESPACE,
		SourceActor: refOf(actor.Key),
	}}, w.permit)
	if HasCode(err, codes.AlreadyExists) {
		// An earlier try lost its reply, or failed and left half a tag.
		var tag *ateapi.Tag
		tag, err = w.api.GetTag(ctx, &ateapi.GetTagRequest{Tag: &ateapi.ObjectRef{Atespace: actor.Atespace, Name: name}})
		if err == nil && tag.GetStatus().GetSnapshot().GetDurableSnapshot().GetState() != ateapi.SnapshotStorageState_SNAPSHOT_STORAGE_STATE_COMPLETED {
			err = errors.Join(errors.New("the copy was left unfinished; try again"), w.DeleteTag(ctx, actor.Atespace, name))
		}
	}
	if err != nil {
		return fmt.Errorf("copying its files: %w", err)
	}
	return nil
}

// DeleteTag breaks any fork that still borrows the tag's data.
func (w *Writer) DeleteTag(ctx context.Context, atespace, name string) error {
	_, err := w.api.DeleteTag(ctx, &ateapi.DeleteTagRequest{Tag: &ateapi.ObjectRef{Atespace: atespace, Name: name}}, w.permit)
	return ignore(err, codes.NotFound)
}
