package manifest

import (
	"errors"
	"fmt"

	"go.yaml.in/yaml/v3"
)

// The limits that docs/manifests.md states.
const (
	maxFileBytes = 32 << 20
	// A larger file than alwaysParsedBytes is searched for a sign of a manifest first, up to maxScannedBytes.
	alwaysParsedBytes = 128 << 10
	maxScannedBytes   = 256 << 20
	// maxSearchedBytes bounds the unread manifests that the proof of a removal parses.
	maxSearchedBytes = 32 << 20
	// maxDocumentMarks bounds the punctuation of one document, and so the memory for its nodes.
	maxDocumentMarks = 500_000
	maxDepth         = 100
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
	// maxConditionsBytes bounds the time that compiling a policy adds to reading a commit.
	maxConditionsBytes = 256 << 10
	maxKeyLiterals     = 100
	maxExtendsDepth    = 10
)

var (
	errTooLarge       = fmt.Errorf("it is larger than %d MiB", maxFileBytes>>20)
	errTooLargeToScan = fmt.Errorf("it is larger than %d MiB", maxScannedBytes>>20)
	errTooDense       = fmt.Errorf("a document has more than %d keys and items", maxDocumentMarks)
	errTooDeep        = fmt.Errorf("it nests deeper than %d levels, or an alias holds itself", maxDepth)
	errAliases        = errors.New("its aliases expand to too much text")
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

// checkDensity counts the characters that can start a node, before the parser makes one of each.
func checkDensity(content []byte) error {
	if len(content) <= maxDocumentMarks {
		return nil
	}
	const documentStart = "\n---"
	marks, depth, matched, line := 0, 0, 0, 1
	for _, char := range content {
		switch char {
		case 0: // the other half of a character in UTF-16
		case '\n':
			matched, line = 1, line+1
		case documentStart[matched]:
			matched++
		default:
			matched = 0
		}
		switch char {
		case '[', '{':
			marks, depth = marks+1, depth+1
		case ']', '}':
			depth--
		case ',', ':', '-', '?':
			marks++
		}
		switch {
		case matched == len(documentStart):
			marks, depth, matched = 0, 0, 0
		case depth > maxDocumentMarks/2:
			return &limitError{errTooDeep, line}
		case marks > maxDocumentMarks:
			return &limitError{errTooDense, line}
		}
	}
	return nil
}
