package kube

import "slices"

// finding is why an object is not healthy. Nil means that it is.
type finding struct {
	// trail leads from one of our kustomizations down to the object.
	trail []ref
	// trouble is in our words, and detail in the cluster's.
	trouble, detail string
	// final says that waiting will not help.
	final bool
	// blocked says that the object only waits for another, which is then the better cause to name.
	blocked bool
}

func found(r ref, trouble string) *finding { return &finding{trail: []ref{r}, trouble: trouble} }

func (f *finding) message() string {
	last := len(f.trail) - 1
	text := f.trail[last].String()
	for _, parent := range slices.Backward(f.trail[:last]) {
		text += ", in " + parent.String()
	}
	if last > 0 {
		text += ","
	}
	return text + " " + f.trouble
}

func (f *finding) summary() string {
	if last := len(f.trail) - 1; last > 0 {
		return "a " + f.trail[last].Kind + " in " + f.trail[0].String() + " is not healthy"
	}
	return f.message()
}

func (f *finding) rank() int {
	switch {
	case f == nil:
		return 0
	case f.final:
		return 1000 + len(f.trail)
	case f.blocked:
		return 1
	default:
		return 1 + len(f.trail)
	}
}

func worse(a, b *finding) *finding {
	if b.rank() > a.rank() {
		return b
	}
	return a
}
