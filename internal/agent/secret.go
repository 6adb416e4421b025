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

	"github.com/fluxfleet/fluxfleet/internal/agent/armtemplate"
	"github.com/fluxfleet/fluxfleet/internal/agent/config"
	"github.com/fluxfleet/fluxfleet/internal/textfile"
)

const vaultTimeout = time.Minute

// secretReader reads a secret anew each time, so that a rotation needs no restart.
type secretReader struct {
	identity azcore.TokenCredential

	mu     sync.Mutex
	vaults map[string]*azsecrets.Client
}

func newSecretReader(identity azcore.TokenCredential) *secretReader {
	return &secretReader{identity: identity, vaults: map[string]*azsecrets.Client{}}
}

// read returns a secret's value without the trailing newline that editors and `az keyvault secret set --file` keep.
func (r *secretReader) read(ctx context.Context, secret config.Secret) (text string, err error) {
	kind, name, _ := strings.Cut(string(secret), ":")
	switch kind {
	case "":
		return "", nil
	case "file":
		text, err = textfile.Read(name, 1<<20)
	case "env":
		text = os.Getenv(name)
	default:
		text, err = r.fromVault(ctx, secret)
	}
	if err != nil {
		return "", fmt.Errorf("reading the secret %s: %w", secret, err)
	}
	text = strings.TrimRight(text, "\r\n")
	if text == "" {
		return "", fmt.Errorf("reading the secret %s: it is empty; set its value", secret)
	}
	return text, nil
}

func (r *secretReader) fromVault(ctx context.Context, secret config.Secret) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, vaultTimeout)
	defer cancel()
	vault, name, version, _ := secret.InVault()
	client, err := r.client(vault)
	if err != nil {
		return "", err
	}
	found, err := client.GetSecret(ctx, name, version, nil)
	if response, ok := errors.AsType[*azcore.ResponseError](err); ok {
		return "", fmt.Errorf("the vault answered %d %s; check that the secret exists, and that the agent's identity has the role Key Vault Secrets User",
			response.StatusCode, response.ErrorCode)
	}
	if err != nil || found.Value == nil {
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

// parameterOverrides returns the values of --parameter and --secret-parameter by name.
func parameterOverrides(files config.Files, read func(config.Secret) (string, error)) (map[string]armtemplate.Override, error) {
	overrides := map[string]armtemplate.Override{}
	for _, pair := range files.Parameters {
		name, text, _ := strings.Cut(pair, "=")
		overrides[name] = armtemplate.Override{Text: text}
	}
	for _, pair := range files.SecretParameters {
		name, secret, _ := strings.Cut(pair, "=")
		text, err := read(config.Secret(secret))
		if err != nil {
			return nil, err
		}
		overrides[name] = armtemplate.Override{Text: text, Secret: true}
	}
	return overrides, nil
}

// readSecret reads a secret, and remembers its value so that it is masked in this sync's messages.
func (p *syncPass) readSecret(ctx context.Context, secret config.Secret) (string, error) {
	text, err := p.secrets.read(ctx, secret)
	p.secretValues = append(p.secretValues, text)
	return text, err
}
