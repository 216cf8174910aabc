package review

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/fstest"
	"time"

	"github.com/axsync/axsync/manifest"
)

func TestRulesThatAreEachWithinTheirCostAreStoppedTogether(t *testing.T) {
	const ten = "[0,1,2,3,4,5,6,7,8,9]"
	own := &manifest.Policy{}
	for i := range 20 {
		own.Rules = append(own.Rules, manifest.Rule{
			Name: fmt.Sprint("r", i), For: manifest.KindModel, Expression: fmt.Sprintf("%s.exists(a, %[1]s.exists(b, %[1]s.exists(c, a+b+c < 0)))", ten),
		})
	}
	var models []byte
	for i := range 10_000 {
		models = fmt.Appendf(models, "---\n{apiVersion: ax.io/v1alpha1, kind: Model, metadata: {name: m%d}, spec: {provider: openai, model: m}}\n", i)
	}
	fleet := manifest.NewLoader(manifest.Options{}).Load(fstest.MapFS{"models.yaml": {Data: models}}).Fleet
	compiled, problems, err := compileNew(t.Context(), &manifest.Policy{Rules: own.Rules[:5]}, own)
	if len(compiled) != 15 || len(problems) > 0 || err != nil {
		t.Fatalf("got %d new rules, %v, %v", len(compiled), problems, err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if err := try(ctx, compiled, fleet, nil); !errors.Is(err, errSlowRules) {
		t.Errorf("got %v", err)
	}
}
