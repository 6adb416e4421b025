package aks_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/fluxfleet/fluxfleet/components/aks"
	"github.com/fluxfleet/fluxfleet/components/fluxtest"
	"github.com/fluxfleet/fluxfleet/components/gitops"
)

func addImageAutomation(s *gitops.Sync) {
	s.ImageUpdates = &gitops.ImageUpdates{}
	s.Images = gitops.Images{"app": {Repository: text("acme.azurecr.io/app"), SemVer: "1.x"}, "public": {Repository: text("nginx"), SemVer: "1.x"}}
}

func TestImagesInGitGetTheirControllersAndPermissions(t *testing.T) {
	stack := run(t, func(a *aks.FluxArgs, s *gitops.Sync) {
		addImageAutomation(s)
		a.ImagesInGit = true
	})
	for _, controller := range []string{"image-reflector-controller", "image-automation-controller"} {
		assert.Equal(t, "true", stack.Resource("Extension", "").Get(setting(controller+".enabled")))
		assert.Equal(t, "system:serviceaccount:flux-system:"+controller, stack.Resource("FederatedIdentityCredential", controller).Get("subject"))
	}
	assert.Equal(t, inGroup+"Microsoft.ContainerRegistry/registries/acme", stack.Resource("RoleAssignment", "").Get("scope"))
}

func TestImageKeysAreRejectedWithoutImagesInGit(t *testing.T) {
	_, err := fluxtest.Options{}.Try(t, program(func(a *aks.FluxArgs, s *gitops.Sync) {
		addImageAutomation(s)
		a.Extension.Controllers = map[string]aks.ControllerSettings{"image-reflector-controller": {Enabled: new(false)}}
	}))
	assert.ErrorContains(t, err, "syncs.platform.images: ARM cannot express images; put the ImageRepository")
	assert.ErrorContains(t, err, "syncs.platform.imageUpdates: ARM cannot express imageUpdates")
	assert.ErrorContains(t, err, "extension.controllers.image-reflector-controller: the syncs' images need this controller")
}
