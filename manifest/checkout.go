package manifest

import "io/fs"

// Checkout is a file system that can differ from what Git would commit of it. The loader takes
// those differences out, so that a laptop and the loop read the same fleet.
type Checkout interface {
	fs.FS
	// Ignores reports whether Git leaves a path out, by its own name or by a directory above it.
	Ignores(name string, isDir bool) bool
	// Rewriter names the Git attribute that makes a commit hold other content for a file, or is empty.
	Rewriter(name string, content []byte) string
}

func isIgnored(fsys fs.FS, name string, isDir bool) bool {
	checkout, isCheckout := fsys.(Checkout)
	return isCheckout && checkout.Ignores(name, isDir)
}

// checkRewriter refuses manifests that the loop would find as a pointer, encrypted or otherwise changed.
func checkRewriter(fsys fs.FS, f *file, content []byte) *Diagnostic {
	checkout, isCheckout := fsys.(Checkout)
	if !isCheckout {
		return nil
	}
	attribute := checkout.Rewriter(f.source, content)
	if attribute == "" || !hasSign(content) || belongsToAnotherTool(content) {
		return nil
	}
	return new(errorAt(Position{File: f.path}, "has the Git attribute "+attribute+", so a commit holds other content than this checkout",
		"take the attribute off it in .gitattributes, then run `git add --renormalize .`"))
}
