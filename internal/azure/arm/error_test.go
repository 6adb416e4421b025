package arm

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/internal/environ"
)

// failingCredential is a stand-in for an identity that cannot get a token.
type failingCredential struct{ err error }

func (c failingCredential) GetToken(context.Context, policy.TokenRequestOptions) (azcore.AccessToken, error) {
	return azcore.AccessToken{}, c.err
}

func TestASignInFailureIsRecognisedByItsType(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	options, err := clientOptions(environ.Vars{EndpointVariable: server.URL})
	require.NoError(t, err)
	read := func(tokenErr error) error {
		client, err := newClient(failingCredential{tokenErr}, options)
		require.NoError(t, err)
		_, err = Get[struct{}](t.Context(), client, "/subscriptions/0", "1")
		return err
	}

	assert.EqualError(t, read(errors.New("no token.\nmany more lines")), "cannot sign in to Azure (no token); run `az login`, or set the AZURE_* variables")
	assert.ErrorIs(t, read(context.Canceled), context.Canceled)
	unrelated := errors.New("reading federatedIdentityCredentials: connection reset")
	assert.Equal(t, unrelated, Explain(unrelated))
}
