package lab

import (
	"bytes"
	"cmp"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"encoding/pem"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"

	sshserver "github.com/gliderlabs/ssh"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

// Git serves every repository in three ways, with the real git program behind each.
type Git struct {
	// HTTP is the base URL of the server that lets anyone read and push.
	HTTP string

	// HTTPS is the base URL of the server that requires Username and Password. CA signed its certificate.
	HTTPS, Username, Password, CA string

	// SSH is the base URL of the server that requires Key. KnownHosts holds its host key.
	SSH, Key, KnownHosts string

	root string
}

// StartGit starts the Git servers alone, which need no tool but git.
func StartGit(dir string) (_ *Git, stop func(), err error) {
	l := &Lab{Dir: dir}
	err = l.startGit()
	return l.Git, l.Close, err
}

// AttachGit returns the Git server of a lab that another process runs in a folder. Only its HTTP field is set.
func AttachGit(dir, url string) *Git { return &Git{root: filepath.Join(dir, "git"), HTTP: url} }

func (l *Lab) startGit() error {
	program, err := exec.LookPath("git")
	if err != nil {
		return err
	}
	g := &Git{root: filepath.Join(l.Dir, "git"), Username: "lab", Password: rand.Text()}
	l.Git = g
	backend := &cgi.Handler{
		Path: program, Args: []string{"http-backend"}, Stderr: io.Discard,
		Env: []string{"GIT_PROJECT_ROOT=" + g.root, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=lab"},
	}
	open := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// CGI does not accept a chunked body, which is how git sends a large push.
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		r.ContentLength = int64(len(body))
		r.TransferEncoding = nil
		backend.ServeHTTP(w, r)
	})
	g.HTTP = l.serve(open)

	private := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if username, password, _ := r.BasicAuth(); username != g.Username || password != g.Password {
			http.Error(w, "sign in", http.StatusUnauthorized)
			return
		}
		open(w, r)
	}))
	private.Config.ErrorLog = discardLog
	private.StartTLS()
	l.onClose(private.Close)
	g.HTTPS = private.URL
	g.CA = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: private.Certificate().Raw}))
	return l.startSSH()
}

func (l *Lab) startSSH() error {
	host, _, err := NewSSHKey()
	if err != nil {
		return err
	}
	user, key, err := NewSSHKey()
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	g := l.Git
	address := listener.Addr().String()
	g.SSH = "ssh://git@" + address
	g.Key = key
	g.KnownHosts = knownhosts.Line([]string{address}, host.PublicKey()) + "\n"
	server := &sshserver.Server{
		HostSigners: []sshserver.Signer{host},
		PublicKeyHandler: func(_ sshserver.Context, key sshserver.PublicKey) bool {
			return sshserver.KeysEqual(key, user.PublicKey())
		},
		Handler: func(session sshserver.Session) {
			if err := g.uploadPack(session); err != nil {
				_ = session.Exit(1)
			}
		},
	}
	go server.Serve(listener) //nolint:errcheck // it ends when it is closed
	l.onClose(func() { _ = server.Close() })
	return nil
}

func (g *Git) uploadPack(session sshserver.Session) error {
	command := session.Command()
	if len(command) != 2 || command[0] != "git-upload-pack" {
		return errors.New("only fetching is served")
	}
	git := exec.CommandContext(session.Context(), "git", "upload-pack", filepath.Join(g.root, filepath.Base(command[1])))
	git.Stdout, git.Stderr = session, session.Stderr()
	// Given as Stdin, the session would keep Run waiting after git has ended.
	stdin, err := git.StdinPipe()
	if err != nil {
		return err
	}
	go func() {
		_, _ = io.Copy(stdin, session)
		_ = stdin.Close()
	}()
	return git.Run()
}

// NewSSHKey returns a new key, and its private half in PEM form.
func NewSSHKey() (ssh.Signer, string, error) {
	_, key, err := ed25519.GenerateKey(rand.Reader)
	if err != nil {
		return nil, "", err
	}
	block, err := ssh.MarshalPrivateKey(key, "")
	if err != nil {
		return nil, "", err
	}
	signer, err := ssh.NewSignerFromKey(key)
	return signer, string(pem.EncodeToMemory(block)), err
}

// Repository is a working copy on main, whose origin is on the lab's servers.
type Repository struct {
	// Message, if set, is that of the commits that Push makes.
	Message string
	// Dir is the working copy.
	Dir string
	// Path can be appended to the base URL of any of the servers. URL is the full URL on the HTTP server.
	Path, URL string
}

// NewRepository makes an empty repository, with its working copy in a folder.
func (g *Git) NewRepository(ctx context.Context, name, dir string) (*Repository, error) {
	r := &Repository{Dir: dir, Path: "/" + name + ".git"}
	r.URL = g.HTTP + r.Path
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	_, err := r.Run(ctx,
		[]string{"init", "--bare", "--initial-branch=main", filepath.Join(g.root, r.Path)},
		[]string{"init", "--initial-branch=main"},
		[]string{"remote", "add", "origin", r.URL},
		[]string{"config", "user.name", "lab"},
		[]string{"config", "user.email", "lab@example.com"},
		[]string{"config", "commit.gpgSign", "false"},
		[]string{"config", "tag.gpgSign", "false"})
	return r, err
}

// Push writes files, commits every change, and pushes it. It returns the commit's hash.
func (r *Repository) Push(ctx context.Context, files map[string]string) (string, error) {
	if err := writeFiles(r.Dir, files); err != nil {
		return "", err
	}
	return r.Run(ctx,
		[]string{"add", "--all"},
		[]string{"commit", "--allow-empty", "--no-verify", "--message", cmp.Or(r.Message, "Change the manifests")},
		[]string{"push", "--set-upstream", "origin", "HEAD"},
		[]string{"rev-parse", "HEAD"})
}

// Run runs git commands in the working copy, and returns what the last one printed.
func (r *Repository) Run(ctx context.Context, commands ...[]string) (printed string, err error) {
	for _, args := range commands {
		git := exec.CommandContext(ctx, "git", args...)
		git.Dir = r.Dir
		if printed, err = output(git); err != nil {
			return "", err
		}
	}
	return printed, nil
}
