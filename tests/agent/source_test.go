package agent

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/fluxfleet/fluxfleet/internal/agent/state"
	"github.com/fluxfleet/fluxfleet/tests/lab"
)

func TestItPollsAtItsInterval(t *testing.T) {
	s := newScene(t)
	first := s.release("web:1")
	often := s.start("--interval", "1s")
	seldom := s.start("--interval", "1h", "--resource-group", group("prod"), "--state", "a-local-folder")
	often.reaches(first, state.Healthy)
	seldom.reaches(first, state.Healthy)

	often.reaches(s.release("web:2"), state.Healthy)
	often.polls(2)
	assert.Equal(t, "web:2", s.web())
	assert.Equal(t, "web:1", s.ARM.Image(appID("prod", "web")))
	if s.ARM.Specification != nil {
		checked, _ := s.ARM.Specification.Findings()
		assert.Greater(t, checked, 20, "requests and answers were checked against the specification")
	}
}

func TestAnUnchangedPollCostsOneListing(t *testing.T) {
	s := newScene(t)
	commit := s.release("web:1")
	r := s.start("--repository", "https://github.com/acme/"+s.name, "--interval", "1s")
	r.reaches(commit, state.Healthy)
	broken := s.push("web.json", "{")
	r.reaches(broken, state.Invalid) // which is not cloned again either
	r.polls(1)

	counts := s.count(`GET github.*/info/refs`, `GET management.*/containerApps/web$`, `POST github`, `^(PUT|POST|PATCH|DELETE) management`)
	r.polls(3)
	r.stop()
	assert.GreaterOrEqual(t, counts[0].Load(), int64(2))
	assert.InDelta(t, counts[1].Load(), counts[0].Load(), 1, "one listing for each look at the app")
	assert.Zero(t, counts[2].Load(), "clones")
	assert.Zero(t, counts[3].Load(), "writes and what-ifs")
}

func TestWebhooksAndTheCommandStartASync(t *testing.T) {
	s := newScene(t)
	key := []byte("a key of exactly thirty-two byte")
	secret, body, now := "whsec_"+base64.StdEncoding.EncodeToString(key), `{"ref": "refs/heads/main"}`, fmt.Sprint(time.Now().Unix())
	sign := func(key []byte, text string) []byte {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(text))
		return mac.Sum(nil)
	}
	s.Vault.Set("webhook", secret)
	first := s.release("web:1")
	r := s.start("--webhook-secret", vault+"webhook")
	r.reaches(first, state.Healthy)

	for sender, headers := range map[string][]string{
		"github":       {"X-Hub-Signature-256", fmt.Sprintf("sha256=%x", sign([]byte(secret), body))},
		"gitlab-token": {"X-Gitlab-Token", secret},
		"gitlab":       {"Webhook-Id", "1", "Webhook-Timestamp", now, "Webhook-Signature", "v1," + base64.StdEncoding.EncodeToString(sign(key, "1."+now+"."+body))},
		"devops":       {"Authorization", "Basic " + base64.StdEncoding.EncodeToString([]byte("hook:"+secret))},
	} {
		commit := s.release("web:" + sender)
		code, _ := r.request(http.MethodPost, "/webhook", body, headers...)
		assert.Equal(t, http.StatusAccepted, code, sender)
		r.reaches(commit, state.Healthy)
	}

	s.release("web:last")
	code, _ := r.request(http.MethodPost, "/webhook", body, "X-Gitlab-Token", "a guess")
	assert.Equal(t, http.StatusUnauthorized, code)
	time.Sleep(time.Second) // long enough for a sync to start, had the request been accepted
	assert.NotEqual(t, "web:last", s.web())
	assert.Contains(t, r.ask(0, "sync"), "dev: healthy")
	assert.Equal(t, "web:last", s.web())
}

// The stand-in for Azure DevOps also refuses a fetch without multi_ack, as go-git/go-git#64 reports.
func TestItSignsInToARMAndAzureDevOpsAsItself(t *testing.T) {
	s := newScene(t)
	var callers sync.Map
	s.Observe(func(r *http.Request) {
		caller, _ := s.ARM.Caller(r, "")
		callers.Store(r.Host+" "+caller, true)
	})
	first := s.release("web:1")
	r := s.start("--repository", "https://acme@dev.azure.com/acme/shop/_git/"+s.name, "--commit-status", "azure-devops")
	r.ask(0, "sync")
	second := s.release("web:2")
	r.ask(0, "sync")
	assert.Equal(t, "web:2", s.web())

	var seen []any
	callers.Range(func(caller, _ any) bool { seen = append(seen, caller); return true })
	assert.ElementsMatch(t, []any{"management.azure.com " + clientID, "dev.azure.com " + clientID, "acme.blob.core.windows.net " + clientID}, seen)
	assert.Equal(t, []lab.CommitStatus{
		{Commit: first, Context: "fluxfleet/dev", State: "pending"}, {Commit: first, Context: "fluxfleet/dev", State: "succeeded"},
		{Commit: second, Context: "fluxfleet/dev", State: "pending"}, {Commit: second, Context: "fluxfleet/dev", State: "succeeded"},
	}, s.GitHosts.Statuses())
}

func TestPublicAndPrivateRepositories(t *testing.T) {
	git := theLab.Git
	otherHost, _, err := lab.NewSSHKey()
	assert.NoError(t, err)
	overHTTPS := []string{"--repository", git.HTTPS + "/NAME.git", "--git-ca", "file:ca.pem", "--git-username", git.Username}
	overSSH := []string{"--repository", git.SSH + "/NAME.git", "--git-ssh-key", vault + "key"}
	for name, c := range map[string]struct {
		flags   []string
		wantErr string
	}{
		"public":           {[]string{"--repository", "https://GitHub.com/acme/NAME.git/"}, ""},
		"HTTPS":            {append(overHTTPS[:6:6], "--git-password", "env:PASSWORD"), ""},
		"no password":      {overHTTPS, "the host refused access; check --git-password"},
		"SSH":              {append(overSSH[:4:4], "--git-known-hosts", "file:known"), ""},
		"another host key": {append(overSSH[:4:4], "--git-known-hosts", "file:other"), "the SSH host key does not match"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.env = append(s.env, "PASSWORD="+git.Password+"\n")
			s.Vault.Set("key", strings.ReplaceAll(git.Key, "\n", "\r\n"))
			s.write("ca.pem", git.CA)
			s.write("known", git.KnownHosts)
			s.write("other", knownhosts.Line([]string{strings.TrimPrefix(git.SSH, "ssh://git@")}, otherHost.PublicKey()))
			s.release("web:1")
			r := s.start(strings.Split(strings.ReplaceAll(strings.Join(c.flags, "\n"), "NAME", s.name), "\n")...)
			if c.wantErr != "" {
				assert.Contains(t, r.ask(1, "sync"), c.wantErr)
				assert.Empty(t, s.deployments())
				return
			}
			r.ask(0, "sync")
			assert.Equal(t, "web:1", s.web())
		})
	}
}

func TestACredentialIsRotatedInKeyVault(t *testing.T) {
	s := newScene(t)
	s.GitHosts.SetToken("ghp_theFirstOne")
	s.release("web:1")
	r := s.start("--repository", "https://github.com/acme/"+s.name, "--git-password", vault+"git")
	assert.Contains(t, r.ask(1, "sync"), "the vault answered 404 SecretNotFound")
	assert.EqualValues(t, "failed", r.status().RequestedSync.State)
	s.Vault.Set("git", "ghp_theFirstOne")
	r.ask(0, "sync")

	s.GitHosts.SetToken("ghp_itsSuccessor")
	s.release("web:2")
	assert.Contains(t, r.ask(1, "sync"), "refused access")
	s.Vault.Set("git", "ghp_itsSuccessor\n")
	r.ask(0, "sync")
	assert.Equal(t, "web:2", s.web())
	assert.NotContains(t, r.log()+s.stored(), "ghp_")
}

func TestBranchTagCommitAndFolder(t *testing.T) {
	for ref, want := range map[string]string{"branch": "web:branch", "tag": "web:tag", "commit": "web:commit"} {
		t.Run(ref, func(t *testing.T) {
			s := newScene(t)
			release := func(image string) string {
				return s.push("apps/shop/web.json", app("web", image), "apps/other.json", app("other", image))
			}
			values := map[string]string{"commit": strings.ToUpper(release("web:commit")), "tag": "v1", "branch": "release/1"}
			release("web:tag")
			s.git("tag", "--annotate", "--message", "One", "v1")
			release("web:branch")
			s.git("push", "origin", "v1", "HEAD:refs/heads/release/1")
			release("web:main")

			s.start("--"+ref, values[ref], "--path", "/apps/shop/").ask(0, "sync")
			assert.Equal(t, want, s.web())
			assert.Empty(t, s.ARM.IDs("other"))

			values = map[string]string{"commit": strings.Repeat("0", 40), "tag": "v2", "branch": "mian"}
			advice := map[string]string{"commit": "is not on any branch or tag", "tag": `did you mean "v1"?`, "branch": `did you mean "main"?`}
			assert.Contains(t, s.start("--"+ref, values[ref], "--state", s.place("lost")).ask(1, "sync"), advice[ref])
		})
	}
}

func TestCommitStatuses(t *testing.T) {
	for host, want := range map[string][]string{
		"github": {"pending", "pending", "success", "failure"},
		"gitlab": {"pending", "success", "failed"}, // which refuses a second pending
	} {
		t.Run(host, func(t *testing.T) {
			s := newScene(t)
			s.GitHosts.SetToken("the-token")
			good := s.release("web:1")
			r := s.start("--repository", "https://"+host+".com/acme/"+s.name+".git", "--git-password", "file:"+s.write("token", "the-token"),
				"--commit-status", host, "--approval", "--name", "Europe")
			r.ask(3, "sync")
			r.ask(0, "approve", good)
			bad := s.push("web.json", "{")
			r.ask(1, "sync")
			r.ask(1, "sync")

			var states []string
			for _, status := range s.GitHosts.Statuses() {
				states = append(states, status.State)
				assert.Equal(t, "fluxfleet/Europe", status.Context)
				assert.Equal(t, map[bool]string{false: good, true: bad}[strings.HasPrefix(status.State, "fail")], status.Commit)
			}
			assert.Equal(t, want, states)
			assert.NotContains(t, r.log(), "setting the commit status failed")
		})
	}
}
