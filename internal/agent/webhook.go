package agent

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/fluxfleet/fluxfleet/internal/agent/webhook"
)

// webhookSecretTTL is how long the secret is cached, so that unauthenticated requests cannot each cause a read
// from the vault.
const webhookSecretTTL = 30 * time.Second

// Webhook returns a handler that starts a sync when a request proves knowledge of the webhook secret. It does not
// use the payload: the sync reads the repository itself.
func (a *Agent) Webhook() http.Handler {
	var mu sync.Mutex
	var readAt time.Time
	var secret string
	cachedSecret := func(ctx context.Context) string {
		mu.Lock()
		defer mu.Unlock()
		if time.Since(readAt) > webhookSecretTTL {
			var err error
			secret, err = a.secrets.read(context.WithoutCancel(ctx), a.spec.WebhookSecret)
			if err != nil {
				a.log.Error("rejecting webhooks, because their secret cannot be read", "error", err.Error())
			}
			readAt = time.Now()
		}
		return secret
	}
	return http.MaxBytesHandler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		result := "refused"
		err := webhook.Verify(r, cachedSecret(r.Context()))
		switch {
		case err == nil:
			result = "accepted"
			a.Wake()
			w.WriteHeader(http.StatusAccepted)
		case errors.Is(err, webhook.ErrUnsigned):
			http.Error(w, err.Error(), http.StatusUnauthorized)
		default:
			http.Error(w, "the request body is larger than 25 MiB, or is incomplete", http.StatusRequestEntityTooLarge)
		}
		a.metrics.webhooks.WithLabelValues(result).Inc()
	}), webhook.MaxBodySize)
}
