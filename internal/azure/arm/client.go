// Package arm makes plain requests to Azure Resource Manager, with the caller's own identity.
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

// EndpointVariable names another address for ARM, such as a sovereign cloud's or the lab's.
const EndpointVariable = "FLUXFLEET_ARM_ENDPOINT"

const (
	readTimeout  = 20 * time.Second
	writeTimeout = 30 * time.Minute
)

// Client talks to ARM. It is safe for concurrent use.
type Client struct {
	credential azcore.TokenCredential
	inner      *azarm.Client
	audience   string
}

// NewClient signs in as Pulumi's Azure provider would with a client secret in ARM_* variables, and
// otherwise as Azure's own tools do. It uses no network yet.
func NewClient() (*Client, error) { return NewClientIn(nil) }

// NewClientIn is NewClient with more ARM_* variables. Among them ARM_OIDC_TOKEN_FILE_PATH gives one of a
// process's clients an identity of its own without a secret.
func NewClientIn(env environ.Vars) (*Client, error) {
	options, err := clientOptions(env)
	if err != nil {
		return nil, err
	}
	c := &Client{audience: options.Cloud.Services[cloud.ResourceManager].Audience}
	if secret := env.Get("ARM_CLIENT_SECRET"); secret != "" {
		c.credential, err = azidentity.NewClientSecretCredential(env.Get("ARM_TENANT_ID"), env.Get("ARM_CLIENT_ID"), secret,
			&azidentity.ClientSecretCredentialOptions{ClientOptions: options})
	} else if file := env.Get("ARM_OIDC_TOKEN_FILE_PATH"); file != "" {
		c.credential, err = azidentity.NewWorkloadIdentityCredential(&azidentity.WorkloadIdentityCredentialOptions{
			ClientOptions: options, TenantID: env.Get("ARM_TENANT_ID"), ClientID: env.Get("ARM_CLIENT_ID"), TokenFilePath: file,
		})
	} else {
		c.credential, err = azidentity.NewDefaultAzureCredential(&azidentity.DefaultAzureCredentialOptions{ClientOptions: options})
	}
	if err != nil {
		return nil, err
	}
	// A write may find another under way on the same cluster.
	options.Retry.StatusCodes = []int{408, 409, 429, 500, 502, 503, 504}
	c.inner, err = azarm.NewClient("fluxfleet", "v0.0.0", c.credential, &azarm.ClientOptions{ClientOptions: options, DisableRPRegistration: true})
	return c, err
}

func clientOptions(env environ.Vars) (options policy.ClientOptions, err error) {
	clouds := map[string]cloud.Configuration{"": cloud.AzurePublic, "public": cloud.AzurePublic, "usgovernment": cloud.AzureGovernment, "china": cloud.AzureChina}
	var known bool
	if options.Cloud, known = clouds[strings.ToLower(env.Get("ARM_ENVIRONMENT"))]; !known {
		return options, errors.New("ARM_ENVIRONMENT names no cloud; use public, usgovernment or china")
	}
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

// Token returns the caller's token for a scope, or for ARM itself if that is empty.
func (c *Client) Token(ctx context.Context, scope string) (string, error) {
	if scope == "" {
		scope = c.audience + "/.default"
	}
	token, err := c.credential.GetToken(ctx, policy.TokenRequestOptions{Scopes: []string{scope}})
	return token.Token, explain(err)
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
		all, next = append(all, p.Value...), p.NextLink
	}
	return all, nil
}

func get[T any](ctx context.Context, c *Client, address string) (result T, err error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	response, err := c.send(ctx, http.MethodGet, address, nil)
	if err == nil {
		defer response.Body.Close()
		err = runtime.UnmarshalAsJSON(response, &result)
	}
	return result, explain(err)
}

// Write sends a PUT, PATCH or DELETE, and waits for the operation that it starts.
func (c *Client) Write(ctx context.Context, method, id, version string, body any) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	response, err := c.send(ctx, method, c.address(id, version), body)
	if err != nil {
		return explain(err)
	}
	defer response.Body.Close()
	poller, err := runtime.NewPoller[struct{}](response, c.inner.Pipeline(), nil)
	if err == nil {
		_, err = poller.PollUntilDone(ctx, &runtime.PollUntilDoneOptions{Frequency: 2 * time.Second})
	}
	return explain(err)
}

func (c *Client) address(path, version string) string {
	return runtime.JoinPaths(c.inner.Endpoint(), path) + "?api-version=" + version
}

func (c *Client) send(ctx context.Context, method, address string, body any) (*http.Response, error) {
	request, err := runtime.NewRequest(ctx, method, address)
	if err == nil && body != nil {
		err = runtime.MarshalAsJSON(request, body)
	}
	if err != nil {
		return nil, err
	}
	response, err := c.inner.Pipeline().Do(request)
	if err == nil && response.StatusCode >= http.StatusMultipleChoices {
		return nil, runtime.NewResponseError(response)
	}
	return response, err
}
