package web

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/fluxfleet/fluxfleet/internal/agent"
	"github.com/fluxfleet/fluxfleet/internal/problem"
)

// Client calls an agent's API.
type Client struct{ url, token string }

// NewClient returns a client for the agent at an address. An address without a scheme is taken to be HTTPS.
func NewClient(address, token string) (*Client, error) {
	address = strings.TrimRight(strings.TrimSpace(address), "/")
	if !strings.Contains(address, "://") {
		address = "https://" + address
	}
	u, err := url.Parse(address)
	isWebURL := err == nil && u.Host != "" && (u.Scheme == "https" || u.Scheme == "http")
	if !isWebURL || u.User != nil {
		return nil, problem.Errorf("--url: give the agent's address, such as https://agent.example.com, with no token in it")
	}
	isLoopback := u.Hostname() == "localhost" || net.ParseIP(u.Hostname()).IsLoopback()
	if u.Scheme == "http" && !isLoopback {
		return nil, problem.Errorf("--url: the token would be sent unencrypted; use https")
	}
	return &Client{address, strings.TrimSpace(token)}, nil
}

// Status returns the environment's status.
func (c *Client) Status(ctx context.Context) (*agent.Status, error) {
	return c.call(ctx, http.MethodGet, "status", nil)
}

// Do posts an action (sync, pause, resume or approve), and returns the status right after it.
func (c *Client) Do(ctx context.Context, action string, request Request) (*agent.Status, error) {
	body, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	return c.call(ctx, http.MethodPost, action, body)
}

func (c *Client) call(ctx context.Context, method, name string, body []byte) (*agent.Status, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, c.url+"/api/"+name, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+c.token)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, fmt.Errorf("%w; check that the agent is running at --url", err)
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusOK {
		status := new(agent.Status)
		return status, json.NewDecoder(response.Body).Decode(status)
	}
	message, _ := io.ReadAll(io.LimitReader(response.Body, 1000))
	message = bytes.TrimSpace(message)
	switch response.StatusCode {
	case http.StatusBadRequest, http.StatusConflict:
		return nil, problem.Errorf("%s", message)
	case http.StatusUnauthorized:
		return nil, errors.New("the agent rejected the token; use one from its --users file")
	}
	return nil, fmt.Errorf("the agent answered %s: %s", response.Status, message)
}
