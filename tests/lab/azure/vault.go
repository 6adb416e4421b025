package azure

import (
	"encoding/json"
	"net/http"
	"strings"
	"sync"
)

// Vault is a stand-in for every Key Vault. It knows only the latest version of each secret.
type Vault struct {
	// ARM issues the tokens.
	ARM     *ARM
	secrets sync.Map
}

// Set creates or rotates a secret.
func (v *Vault) Set(name, value string) { v.secrets.Store(name, value) }

func (v *Vault) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	name := strings.Trim(strings.TrimPrefix(r.URL.Path, "/secrets/"), "/")
	value, exists := v.secrets.Load(name)
	status, answer := http.StatusOK, document{"value": value, "id": "https://" + r.Host + "/secrets/" + name + "/0"}
	if _, signedIn := v.ARM.Caller(r, "https://vault.azure.net"); !signedIn {
		w.Header().Set("WWW-Authenticate", `Bearer authorization="https://login.microsoftonline.com/`+Tenant+`", resource="https://vault.azure.net"`)
		status, answer = errorResponse(http.StatusUnauthorized, "Unauthorized", "The request is missing a bearer token.")
	} else if !exists {
		status, answer = errorResponse(http.StatusNotFound, "SecretNotFound", "A secret with this name was not found.")
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(answer)
}
