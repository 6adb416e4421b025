// Command portal is an example of a platform team's own site. A team uses the site's form to request its
// workloads on a cluster. fluxfleet's portal, mounted at /deploy/, rolls them out once the platform team approves.
//
//	go run ./examples/portal -repository https://git.example.com/acme/platform -kubeconfig ~/.kube/config -clusters dev,prod
//
// Each team is one sync, of the folder teams/NAME. If that folder is missing or does not build, the portal shows why, and
// rolls out the other teams' requests. Withdrawing a request removes the sync, and leaves its workloads running.
//
// To adapt the example, replace identify with your authentication, and requests.go with your database.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/portal"
)

func main() {
	log.SetOutput(os.Stderr) // Pulumi's SDK silences the standard logger
	s, err := newSite(os.Args[1:])
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := s.serve(ctx); err != nil {
		log.Fatal(err)
	}
}

func (s *site) serve(ctx context.Context) error {
	deploy := newPortal()
	if err := deploy.Add(ctx, portal.Fleet{Load: s.fleet, Watch: 2 * time.Second}); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:"+s.port)
	if err != nil {
		closeErr := deploy.Close()
		return errors.Join(err, closeErr)
	}
	server := &http.Server{Handler: s.routes(deploy), ReadHeaderTimeout: 10 * time.Second}
	fmt.Printf("Serving at http://%s\n", listener.Addr())

	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err = <-failed:
	case <-ctx.Done():
	}
	// The portal closes first, because Shutdown waits for its event streams.
	closeErr := deploy.Close()
	shutdownErr := server.Shutdown(context.WithoutCancel(ctx))
	return errors.Join(err, closeErr, shutdownErr)
}

func newPortal() *portal.Portal {
	return portal.New(portal.Options{Identify: identify, Home: portal.Link{Text: "Team requests", URL: "/"}})
}

func (s *site) routes(deploy http.Handler) http.Handler {
	// Each pattern includes the host, to reject requests for any other name that resolves to loopback (DNS rebinding).
	mux := http.NewServeMux()
	mux.Handle("127.0.0.1/deploy/", http.StripPrefix("/deploy", deploy))
	mux.HandleFunc("GET 127.0.0.1/{$}", s.showPage)
	mux.HandleFunc("POST 127.0.0.1/{$}", s.submit)
	return http.NewCrossOriginProtection().Handler(mux)
}

// identify is where a real site would check its own authentication. Here every caller is the platform team.
func identify(*http.Request, string) (portal.Identity, bool) {
	return portal.Identity{Name: "platform-team", Roles: []portal.Role{portal.Operator, portal.Approver}}, true
}
