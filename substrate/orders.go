package substrate

import (
	"context"
	"encoding/base64"
	"fmt"
	"slices"
	"sort"
	"strconv"
	"strings"

	"google.golang.org/grpc/codes"

	"github.com/axsync/axsync/launch"
	"github.com/axsync/axsync/substrate/ateapi"
)

// A fleet's standing orders must outlive the state store, and Substrate has no object for
// them. So each version is a template that no actor uses, numbered from 1 without a gap.
// A name can be created only once, which lets two writers agree, and one Get of the next
// number tells a reader that nothing has changed.

const (
	ordersPrefix   = "axsync-orders-"
	ordersVariable = "AXSYNC_ORDERS_"
	// ordersImage is never pulled. A template must name one, with a digest.
	ordersImage = "axsync.invalid/orders@sha256:0000000000000000000000000000000000000000000000000000000000000000"
	ordersChunk = 32 << 10
)

// Journal is where one atespace keeps the orders of one owner.
type Journal struct{ Atespace, OwnerMark string }

// Ref names the template that holds a version.
func (j Journal) Ref(number int) TemplateRef {
	return TemplateRef{j.Atespace, ordersPrefix + j.OwnerMark + "-" + strconv.Itoa(number)}
}

// LatestOrders returns the journal's last version. If that is still known, content is nil.
func (c *Client) LatestOrders(ctx context.Context, journal Journal, known int) (number int, content []byte, err error) {
	number = known
	exists := func(candidate int) bool {
		if err != nil {
			return false
		}
		var found []byte
		if found, err = c.orders(ctx, journal.Ref(candidate)); found != nil && candidate > number {
			number, content = candidate, found
		}
		return found != nil
	}
	step := 1
	for exists(number + step) {
		step *= 2
	}
	after := number + 1
	sort.Search(step-1, func(i int) bool { return !exists(after + i) })
	return number, content, err
}

func (c *Client) orders(ctx context.Context, ref TemplateRef) ([]byte, error) {
	stored, err := c.api.GetActorTemplate(ctx, &ateapi.GetActorTemplateRequest{ActorTemplate: ref.proto()})
	if err != nil {
		return nil, ignore(err, codes.NotFound)
	}
	var text strings.Builder
	for _, container := range stored.GetContainers() {
		for _, variable := range container.GetEnv() {
			if strings.HasPrefix(variable.GetName(), ordersVariable) {
				text.WriteString(variable.GetValue())
			}
		}
	}
	content, err := base64.StdEncoding.DecodeString(text.String())
	if err != nil {
		return nil, fmt.Errorf("template %s/%s does not hold standing orders: %w", ref.Atespace, ref.Name, err)
	}
	return content, nil
}

// AppendOrders stores a version. It does nothing if that number is taken, maybe by an
// earlier try of this very call, so read it back.
func (w *Writer) AppendOrders(ctx context.Context, journal Journal, number int, content []byte) error {
	unused := Template{Image: ordersImage, RunnerImage: ordersImage}
	unused.Spec.Limits = launch.DefaultLimits
	template := unused.proto(journal.Ref(number))
	container := template.GetContainers()[0]
	container.Env = nil
	for chunk := range slices.Chunk(base64.StdEncoding.AppendEncode(nil, content), ordersChunk) {
		container.Env = append(container.Env, &ateapi.EnvVar{Name: ordersVariable + strconv.Itoa(len(container.Env)), Value: string(chunk)})
	}
	_, err := w.api.CreateActorTemplate(ctx, &ateapi.CreateActorTemplateRequest{ActorTemplate: template}, w.permit)
	return ignore(err, codes.AlreadyExists)
}

// DeleteOrders deletes a journal from its end, so that what is left of it never has a gap.
func (w *Writer) DeleteOrders(ctx context.Context, journal Journal) error {
	number, _, err := w.LatestOrders(ctx, journal, 0)
	for ; number > 0 && err == nil; number-- {
		err = w.DeleteTemplate(ctx, journal.Ref(number))
	}
	return err
}

// BelongsTo reports whether a template is an owner's, for a task or for its orders.
func (r TemplateRef) BelongsTo(ownerMark string) bool {
	mark, _ := r.Parts()
	return mark == ownerMark || strings.HasPrefix(r.Name, ordersPrefix+ownerMark+"-")
}
