package manifest

import (
	"errors"
	"fmt"

	"go.yaml.in/yaml/v3"
)

// The limits that docs/manifests.md states.
const (
	maxFileBytes = 32 << 20
	maxDepth     = 100
	// A file with its aliases written out may be aliasFactor times its size, plus aliasAllowance.
	aliasFactor    = 32
	aliasAllowance = 1 << 20
	// maxExpandedBytes bounds what aliases, and what variables, make of one file.
	maxExpandedBytes = 256 << 20
	maxLinkHops      = 40
	maxImageLength   = 512
	// maxArgumentBytes is Linux's MAX_ARG_STRLEN, which counts the closing NUL.
	maxArgumentBytes = 128 << 10
	// maxMembers and maxMemberBytes bound all of a fleet's matrices together.
	maxMembers         = 100_000
	maxMemberBytes     = 1 << 30
	maxPolicyItems     = 1000
	maxExpressionBytes = 16 << 10
	maxKeyLiterals     = 100
	maxExtendsDepth    = 10
)

var (
	errTooLarge = fmt.Errorf("it is larger than %d MiB", maxFileBytes>>20)
	errTooDeep  = fmt.Errorf("it nests deeper than %d levels, or an alias holds itself", maxDepth)
	errAliases  = errors.New("its aliases expand to too much text")
)

// expansionBudget is what is left for a file's documents with their aliases written out.
type expansionBudget int

func budgetFor(fileSize int) expansionBudget {
	return expansionBudget(min(aliasAllowance+aliasFactor*fileSize, maxExpandedBytes))
}

// spend walks a document as a decoder would, so that decoders need no limits of their own.
func (b *expansionBudget) spend(node *yaml.Node, depth int) error {
	const bytesPerNode = 4
	node = dereference(node)
	if *b -= expansionBudget(bytesPerNode + len(node.Value)); *b < 0 {
		return errAliases
	}
	if depth > maxDepth {
		return errTooDeep
	}
	for _, child := range node.Content {
		if err := b.spend(child, depth+1); err != nil {
			return err
		}
	}
	return nil
}
