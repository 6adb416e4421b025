package lab

import "context"

// StartLight starts a lab without clusters. It runs Git and ARM, and its only tools are Azurite and Bicep,
// so it starts much faster than Start.
func StartLight(ctx context.Context, dir string) (_ *Lab, err error) {
	l := &Lab{Dir: dir}
	if l.tools, err = install(ctx, azureRecipes()); err != nil {
		return nil, err
	}
	l.startARM()
	if err := l.startGit(); err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}
