package azure

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"
)

type claims struct {
	Key, Audience, ClientID string
	Expires                 int64
}

// issueToken answers as the identity endpoint of Container Apps does.
func (a *ARM) issueToken(r *http.Request) (int, document) {
	if r.Header.Get("X-Identity-Header") != "lab" {
		return errorResponse(http.StatusForbidden, "Forbidden", "The identity header is missing or wrong.")
	}
	query := r.URL.Query()
	c := claims{a.token, query.Get("resource"), query.Get("client_id"), time.Now().Add(cmp.Or(a.TokenLife, 24*time.Hour)).Unix()}
	token, _ := json.Marshal(c)
	return http.StatusOK, document{"access_token": base64.RawURLEncoding.EncodeToString(token), "expires_on": fmt.Sprint(c.Expires)}
}

// Caller returns the client ID of the identity that makes a request, if its token is one of ours, has not
// expired, and is for an audience that begins with the given prefix.
func (a *ARM) Caller(r *http.Request, audience string) (clientID string, signedIn bool) {
	token, _ := base64.RawURLEncoding.DecodeString(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "))
	var c claims
	_ = json.Unmarshal(token, &c)
	return c.ClientID, c.Key == a.token && strings.HasPrefix(c.Audience, audience) && time.Now().Unix() < c.Expires
}
