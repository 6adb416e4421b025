// Command portal is a platform team's own site. A team asks for its set-up on a cluster through the site's
// form, and fluxfleet's portal, mounted at /deploy/, rolls that out once the platform team approves.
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
	clusters := flag.String("clusters", "", "the contexts that teams may ask for, with commas between")
	port := flag.String("port", "8080", "the port, on loopback")
	flag.Parse()
	s.clusters = strings.Split(*clusters, ",")

	log.SetOutput(os.Stderr) // Pulumi's SDK has turned it off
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
		return errors.Join(err, deploy.Close())
	}
	// With the host in each pattern, another site's name that resolves to loopback gets nothing.
	mux := http.NewServeMux()
	mux.Handle("127.0.0.1/deploy/", http.StripPrefix("/deploy", deploy))
	mux.HandleFunc("GET 127.0.0.1/{$}", s.showForm)
	mux.HandleFunc("POST 127.0.0.1/{$}", s.takeRequest)
	server := &http.Server{Handler: http.NewCrossOriginProtection().Handler(mux), ReadHeaderTimeout: 10 * time.Second}
	fmt.Printf("Serving at http://%s\n", listener.Addr())

	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err = <-failed:
	case <-ctx.Done():
	}
	return errors.Join(err, deploy.Close(), server.Shutdown(context.WithoutCancel(ctx)))
}

// identify is where a real site asks its own sign-in. Here whoever reaches loopback is the platform team.
func identify(*http.Request, string) (portal.Identity, bool) {
	return portal.Identity{Name: "platform-team", Roles: []portal.Role{portal.Operator, portal.Approver}}, true
}
