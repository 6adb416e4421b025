package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/security/keyvault/azsecrets"

	"github.com/fluxfleet/fluxfleet/internal/agent/agentspec"
	"github.com/fluxfleet/fluxfleet/internal/agent/armtemplate"
	"github.com/fluxfleet/fluxfleet/internal/azure/arm"
	"github.com/fluxfleet/fluxfleet/internal/textfile"
)

const vaultTimeout = time.Minute

// secretReader reads a secret afresh each time, so that a rotation needs no restart.
type secretReader struct {
	identity azcore.TokenCredential

	mu     sync.Mutex
	vaults map[string]*azsecrets.Client
}

func newSecretReader(azure *arm.Client) *secretReader {
	return &secretReader{identity: azure.Credential(), vaults: map[string]*azsecrets.Client{}}
}

// read drops the line break at the end, which editors and `az keyvault secret set --file` keep.
func (r *secretReader) read(ctx context.Context, secret agentspec.Secret) (text string, err error) {
	switch kind, rest, _ := strings.Cut(string(secret), ":"); kind {
	case "":
		return "", nil
	case "file":
		text, err = textfile.Read(rest, 1<<20)
	case "env":
		text = os.Getenv(rest)
	default:
		text, err = r.fromVault(ctx, secret)
	}
	if text = strings.TrimRight(text, "\r\n"); err == nil && text == "" {
		err = errors.New("it is empty; set it")
	}
	if err != nil {
		return "", fmt.Errorf("reading the secret %s: %w", secret, err)
	}
	return text, nil
}

func (r *secretReader) fromVault(ctx context.Context, secret agentspec.Secret) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, vaultTimeout)
	defer cancel()
	vault, name, version, _ := secret.InVault()
	client, err := r.client(vault)
	if err != nil {
		return "", err
	}
	found, err := client.GetSecret(ctx, name, version, nil)
	if refusal, answered := errors.AsType[*azcore.ResponseError](err); answered {
		return "", fmt.Errorf("the vault answered %d %s; see that the secret exists, and that the agent's identity is a Key Vault Secrets User",
			refusal.StatusCode, refusal.ErrorCode)
	} else if err != nil || found.Value == nil {
		return "", err
	}
	return strings.TrimPrefix(*found.Value, "\ufeff"), nil
}

func (r *secretReader) client(vault string) (*azsecrets.Client, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var err error
	if r.vaults[vault] == nil {
		r.vaults[vault], err = azsecrets.NewClient(vault, r.identity, nil)
	}
	return r.vaults[vault], err
}

// parameters returns the values that the settings give to templates.
func parameters(files agentspec.Files, read func(agentspec.Secret) (string, error)) (map[string]armtemplate.Given, error) {
	given := map[string]armtemplate.Given{}
	for _, pair := range files.Parameters {
		name, text, _ := strings.Cut(pair, "=")
		given[name] = armtemplate.Given{Text: text}
	}
	for _, pair := range files.SecretParameters {
		name, secret, _ := strings.Cut(pair, "=")
		text, err := read(agentspec.Secret(secret))
		if err != nil {
			return nil, err
		}
		given[name] = armtemplate.Given{Text: text, Secret: true}
	}
	return given, nil
}

// secret reads one, and keeps it out of this pass's messages.
func (p *pass) secret(ctx context.Context, secret agentspec.Secret) (string, error) {
	text, err := p.secrets.read(ctx, secret)
	p.seen = append(p.seen, text)
	return text, err
}
