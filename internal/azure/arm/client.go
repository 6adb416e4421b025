// Package arm sends REST requests to Azure Resource Manager (ARM), with the caller's own identity.
package arm

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	azarm "github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/cloud"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"

	"github.com/fluxfleet/fluxfleet/internal/environ"
)

// EndpointVariable is the environment variable that overrides ARM's address, for a sovereign cloud or the lab.
const EndpointVariable = "FLUXFLEET_ARM_ENDPOINT"

const (
	readTimeout = 20 * time.Second
	// WriteTimeout limits a write, including the wait for the operation that it starts.
	WriteTimeout = 30 * time.Minute
)

// Client sends requests to ARM. It is safe for concurrent use.
type Client struct {
	credential azcore.TokenCredential
	inner      *azarm.Client
	audience   string
}

// NewClient returns a client that signs in with the client secret in the ARM_* variables, as Pulumi's Azure
// provider does, or otherwise with Azure's default credential chain. It makes no network request.
func NewClient() (*Client, error) { return NewClientIn(nil) }

// NewClientIn is NewClient with variables that override the process's environment. ARM_OIDC_TOKEN_FILE_PATH
// among them gives the client an identity of its own without a secret.
func NewClientIn(env environ.Vars) (*Client, error) {
	options, err := clientOptions(env)
	if err != nil {
		return nil, err
	}
	credential, err := newCredential(env, options)
	if err != nil {
		return nil, err
	}
	return newClient(credential, options)
}

func newClient(credential azcore.TokenCredential, options policy.ClientOptions) (*Client, error) {
	credential = signInErrorCredential{credential}
	// 409 is retried too, because a write can conflict with another operation on the same cluster.
	options.Retry.StatusCodes = []int{408, 409, 429, 500, 502, 503, 504}
	inner, err := azarm.NewClient("fluxfleet", "v0.0.0", credential, &azarm.ClientOptions{ClientOptions: options, DisableRPRegistration: true})
	if err != nil {
		return nil, err
	}
	return &Client{credential: credential, inner: inner, audience: options.Cloud.Services[cloud.ResourceManager].Audience}, nil
}

func newCredential(env environ.Vars, options policy.ClientOptions) (azcore.TokenCredential, error) {
	tenantID, clientID := env.Get("ARM_TENANT_ID"), env.Get("ARM_CLIENT_ID")
	if secret := env.Get("ARM_CLIENT_SECRET"); secret != "" {
		return azidentity.NewClientSecretCredential(tenantID, clientID, secret, &azidentity.ClientSecretCredentialOptions{ClientOptions: options})
	}
	if file := env.Get("ARM_OIDC_TOKEN_FILE_PATH"); file != "" {
		return azidentity.NewWorkloadIdentityCredential(&azidentity.WorkloadIdentityCredentialOptions{
			ClientOptions: options, TenantID: tenantID, ClientID: clientID, TokenFilePath: file,
		})
	}
	return azidentity.NewDefaultAzureCredential(&azidentity.DefaultAzureCredentialOptions{ClientOptions: options})
}

func clientOptions(env environ.Vars) (options policy.ClientOptions, err error) {
	clouds := map[string]cloud.Configuration{"": cloud.AzurePublic, "public": cloud.AzurePublic, "usgovernment": cloud.AzureGovernment, "china": cloud.AzureChina}
	selected, known := clouds[strings.ToLower(env.Get("ARM_ENVIRONMENT"))]
	if !known {
		return options, errors.New("ARM_ENVIRONMENT is not a known cloud; use public, usgovernment or china")
	}
	options.Cloud = selected
	if endpoint := env.Get(EndpointVariable); endpoint != "" {
		u, err := url.Parse(endpoint)
		if err != nil {
			return options, fmt.Errorf("%s is not a URL; correct it", EndpointVariable)
		}
		service := options.Cloud.Services[cloud.ResourceManager]
		service.Endpoint = endpoint
		options.Cloud.Services = map[cloud.ServiceName]cloud.ServiceConfiguration{cloud.ResourceManager: service}
		options.InsecureAllowCredentialWithHTTP = net.ParseIP(u.Hostname()).IsLoopback()
	}
	return options, nil
}

// Credential returns the caller's identity, for use with Azure's other services.
func (c *Client) Credential() azcore.TokenCredential { return c.credential }

// Token returns the caller's access token for a scope, or for ARM itself if the scope is empty.
func (c *Client) Token(ctx context.Context, scope string) (string, error) {
	if scope == "" {
		scope = c.audience + "/.default"
	}
	token, err := c.credential.GetToken(ctx, policy.TokenRequestOptions{Scopes: []string{scope}})
	return token.Token, Explain(err)
}

// Get reads a resource.
func Get[T any](ctx context.Context, c *Client, id, version string) (T, error) {
	return get[T](ctx, c, c.address(id, version))
}

// List reads every page of a collection.
func List[T any](ctx context.Context, c *Client, path, version string) ([]T, error) {
	type page struct {
		Value    []T
		NextLink string
	}
	var all []T
	for next := c.address(path, version); next != ""; {
		p, err := get[page](ctx, c, next)
		if err != nil {
			return nil, err
		}
		all = append(all, p.Value...)
		next = p.NextLink
	}
	return all, nil
}

func get[T any](ctx context.Context, c *Client, address string) (result T, err error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	response, err := c.send(ctx, http.MethodGet, address, nil)
	if err != nil {
		return result, Explain(err)
	}
	defer response.Body.Close()
	err = runtime.UnmarshalAsJSON(response, &result)
	return result, Explain(err)
}

// Write sends a PUT, PATCH or DELETE, and waits for the operation that it starts.
func (c *Client) Write(ctx context.Context, method, id, version string, body any) error {
	ctx, cancel := context.WithTimeout(ctx, WriteTimeout)
	defer cancel()
	_, err := SendAndWait[struct{}](ctx, c, method, id, version, body)
	return Explain(err)
}

// SendAndWait is Send followed by a wait for the operation that the request starts. It returns that operation's result.
func SendAndWait[T any](ctx context.Context, c *Client, method, id, version string, body any) (result T, err error) {
	response, err := c.Send(ctx, method, id, version, body)
	if err != nil {
		return result, err
	}
	defer response.Body.Close()
	poller, err := runtime.NewPoller[T](response, c.inner.Pipeline(), nil)
	if err != nil {
		return result, err
	}
	return poller.PollUntilDone(ctx, &runtime.PollUntilDoneOptions{Frequency: 2 * time.Second})
}

// Send sends one request, for a caller that sets its own timeout and retry policy on the context. A status of 300
// or above is an error. Errors are the SDK's own: pass them to Explain before showing them.
func (c *Client) Send(ctx context.Context, method, id, version string, body any) (*http.Response, error) {
	return c.send(ctx, method, c.address(id, version), body)
}

func (c *Client) address(path, version string) string {
	return runtime.JoinPaths(c.inner.Endpoint(), path) + "?api-version=" + version
}

func (c *Client) send(ctx context.Context, method, address string, body any) (*http.Response, error) {
	request, err := runtime.NewRequest(ctx, method, address)
	if err != nil {
		return nil, err
	}
	if body != nil {
		if err := runtime.MarshalAsJSON(request, body); err != nil {
			return nil, err
		}
	}
	response, err := c.inner.Pipeline().Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		return nil, runtime.NewResponseError(response)
	}
	return response, nil
}
