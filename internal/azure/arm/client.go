// Package arm sends REST requests to Azure Resource Manager (ARM), with the caller's own identity.
package arm

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	azarm "github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/cloud"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"

	"github.com/fluxfleet/fluxfleet/internal/azure/signin"
	"github.com/fluxfleet/fluxfleet/internal/environ"
)

// EndpointVariable is the environment variable that overrides ARM's address, such as for the lab.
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
	// scope is that of a token for ARM.
	scope string
}

// NewClientIn returns a client that signs in with the credentials that an environment names, as package signin
// describes. It makes no network request.
func NewClientIn(env environ.Vars) (*Client, error) { return NewSubscriptionClient(env, "") }

// NewSubscriptionClient is NewClientIn for requests to one subscription, which selects among the az command's accounts.
func NewSubscriptionClient(env environ.Vars, subscription string) (*Client, error) {
	credentials, err := signin.Find(env)
	if err != nil {
		return nil, err
	}
	credential, err := credentials.Credential(subscription)
	if err != nil {
		return nil, err
	}
	return newClient(credential, credentials, env.Get(EndpointVariable))
}

// NewHostClient is NewClientIn for a program that runs no Pulumi provider. See signin.Credentials.HostCredential.
func NewHostClient() (*Client, error) {
	credentials, err := signin.Find(nil)
	if err != nil {
		return nil, err
	}
	credential, err := credentials.HostCredential()
	if err != nil {
		return nil, err
	}
	return newClient(credential, credentials, os.Getenv(EndpointVariable))
}

// newClient uses the cloud's own endpoint if none is given.
func newClient(credential azcore.TokenCredential, credentials signin.Credentials, endpoint string) (*Client, error) {
	options := policy.ClientOptions{Cloud: credentials.Endpoints()}
	// 409 is retried too, because a write can conflict with another operation on the same cluster.
	options.Retry.StatusCodes = []int{408, 409, 429, 500, 502, 503, 504}
	if endpoint != "" {
		u, err := url.Parse(endpoint)
		if err != nil {
			return nil, fmt.Errorf("%s is not a URL; correct it", EndpointVariable)
		}
		service := options.Cloud.Services[cloud.ResourceManager]
		service.Endpoint = endpoint
		options.Cloud.Services = map[cloud.ServiceName]cloud.ServiceConfiguration{cloud.ResourceManager: service}
		options.InsecureAllowCredentialWithHTTP = net.ParseIP(u.Hostname()).IsLoopback()
	}
	inner, err := azarm.NewClient("fluxfleet", "v0.0.0", credential, &azarm.ClientOptions{ClientOptions: options, DisableRPRegistration: true})
	if err != nil {
		return nil, err
	}
	return &Client{credential: credential, inner: inner, scope: credentials.ARMScope()}, nil
}

// Credential returns the caller's identity, for use with Azure's other services.
func (c *Client) Credential() azcore.TokenCredential { return c.credential }

// Token returns the caller's access token for a scope, or for ARM itself if the scope is empty.
func (c *Client) Token(ctx context.Context, scope string) (string, error) {
	if scope == "" {
		scope = c.scope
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
