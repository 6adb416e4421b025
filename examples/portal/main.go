// Command portal is an example of a platform team's own site. A team uses the site's form to request its
// workloads on a cluster. fluxfleet's portal, mounted at /deploy/, rolls them out once the platform team approves.
//
//	go run ./examples/portal -repository https://git.example.com/acme/platform -kubeconfig ~/.kube/config -clusters dev,prod
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/portal"
)

func main() {
	var s site
	flag.StringVar(&s.repository, "repository", "", "the Git repository, with a folder teams/NAME for each team")
	flag.StringVar(&s.kubeconfig, "kubeconfig", "", "the kubeconfig")
	flag.StringVar(&s.dir, "dir", ".", "the folder for the requests and the state")
	clusters := flag.String("clusters", "", "the comma-separated kubeconfig contexts that teams may request")
	port := flag.String("port", "8080", "the port, on loopback")
	flag.Parse()
	s.clusters = strings.Split(*clusters, ",")

	log.SetOutput(os.Stderr) // Pulumi's SDK silences the standard logger
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := s.serve(ctx, *port); err != nil {
		log.Fatal(err)
	}
}

func (s *site) serve(ctx context.Context, port string) error {
	deploy := portal.New(portal.Options{Identify: identify})
	if err := deploy.Add(ctx, portal.Fleet{Load: s.fleet, Watch: 2 * time.Second}); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:"+port)
	if err != nil {
		closeErr := deploy.Close()
		return errors.Join(err, closeErr)
	}
	// Each pattern includes the host, to reject requests for any other name that resolves to loopback (DNS rebinding).
	mux := http.NewServeMux()
	mux.Handle("127.0.0.1/deploy/", http.StripPrefix("/deploy", deploy))
	mux.HandleFunc("GET 127.0.0.1/{$}", s.showForm)
	mux.HandleFunc("POST 127.0.0.1/{$}", s.saveRequest)
	server := &http.Server{Handler: http.NewCrossOriginProtection().Handler(mux), ReadHeaderTimeout: 10 * time.Second}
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

// identify is where a real site would check its own authentication. Here every caller is the platform team.
func identify(*http.Request, string) (portal.Identity, bool) {
	return portal.Identity{Name: "platform-team", Roles: []portal.Role{portal.Operator, portal.Approver}}, true
}
