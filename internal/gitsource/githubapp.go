package gitsource

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/fluxfleet/fluxfleet/internal/trust"
)

// GitHubApp holds the credentials of a GitHub App installation.
type GitHubApp struct {
	AppID, InstallationID, PrivateKey, BaseURL string
}

// SignIn requests an installation token, which is valid for an hour, and sets it as the remote's credentials.
func (a GitHubApp) SignIn(ctx context.Context, remote *Remote) error {
	key, err := jwt.ParseRSAPrivateKeyFromPEM([]byte(a.PrivateKey))
	if err != nil {
		return errors.New("the GitHub App's private key is not an RSA key; download one from the app's settings page")
	}
	issued := time.Now().Add(-time.Minute) // in case GitHub's clock is behind
	assertion, err := jwt.NewWithClaims(jwt.SigningMethodRS256, jwt.RegisteredClaims{
		Issuer: a.AppID, IssuedAt: jwt.NewNumericDate(issued), ExpiresAt: jwt.NewNumericDate(issued.Add(5 * time.Minute)),
	}).SignedString(key)
	if err != nil {
		return err
	}
	address, err := url.JoinPath(cmp.Or(a.BaseURL, "https://api.github.com"), "app/installations", url.PathEscape(a.InstallationID), "access_tokens")
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, nil)
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+assertion)
	client, err := trust.Client(remote.CA)
	if err != nil {
		return err
	}
	defer client.CloseIdleConnections()
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusCreated {
		return fmt.Errorf("GitHub App authentication failed with %s; check appId, installationId and privateKey", response.Status)
	}
	var grant struct{ Token string }
	err = json.NewDecoder(response.Body).Decode(&grant)
	remote.Username = "x-access-token"
	remote.Password = grant.Token
	return err
}
