package agentweb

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

// Client talks to an agent.
type Client struct{ url, token string }

// NewClient takes a bare host name for an HTTPS URL.
func NewClient(address, token string) (*Client, error) {
	if address = strings.TrimRight(strings.TrimSpace(address), "/"); !strings.Contains(address, "://") {
		address = "https://" + address
	}
	u, err := url.Parse(address)
	if err != nil || u.Host == "" || u.User != nil || u.Scheme != "https" && u.Scheme != "http" {
		return nil, problem.Errorf("--url: give the agent's address, such as https://agent.example.com, with no token in it")
	}
	if u.Scheme == "http" && u.Hostname() != "localhost" && !net.ParseIP(u.Hostname()).IsLoopback() {
		return nil, problem.Errorf("--url: the token would travel unencrypted; use https")
	}
	return &Client{address, strings.TrimSpace(token)}, nil
}

// Status asks how the environment is.
func (c *Client) Status(ctx context.Context) (*agent.Status, error) {
	return c.call(ctx, http.MethodGet, "status", nil)
}

// Do asks for sync, pause, resume or approve, and returns the status right after.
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
		return nil, fmt.Errorf("%w; see that the agent runs at --url", err)
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusOK {
		status := new(agent.Status)
		return status, json.NewDecoder(response.Body).Decode(status)
	}
	said, _ := io.ReadAll(io.LimitReader(response.Body, 1000))
	switch said = bytes.TrimSpace(said); response.StatusCode {
	case http.StatusBadRequest, http.StatusConflict:
		return nil, problem.Errorf("%s", said)
	case http.StatusUnauthorized:
		return nil, errors.New("the agent does not know this token; use one from its --users file")
	}
	return nil, fmt.Errorf("the agent answered %s: %s", response.Status, said)
}
