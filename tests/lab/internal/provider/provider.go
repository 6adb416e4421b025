// Package provider serves a stand-in for a Pulumi provider to the real engine.
package provider

import (
	"context"
	"fmt"
	"log"
	"os"
	"reflect"

	"github.com/pulumi/pulumi/sdk/v3/go/common/util/rpcutil"
	pulumirpc "github.com/pulumi/pulumi/sdk/v3/proto/go"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/structpb"
)

// Properties are a resource's inputs or outputs. The engine unwraps secret inputs, and marks as secret
// the outputs of the same name.
type Properties map[string]any

// Text returns a string property, or "".
func (p Properties) Text(key string) string {
	text, _ := p[key].(string)
	return text
}

// Cloud is the behaviour that a stand-in implements.
type Cloud interface {
	Configure(settings Properties)
	// Replaces names the inputs of a type whose change needs a new resource.
	Replaces(token string) []string
	// Write creates a resource, which must not exist, or updates the one with an ID.
	Write(ctx context.Context, token, id string, inputs Properties) (newID string, outputs Properties, err error)
	// Read returns no outputs for a resource that no longer exists.
	Read(ctx context.Context, token, id string, old Properties) (inputs, outputs Properties, err error)
	Delete(ctx context.Context, token, id string) error
	Invoke(ctx context.Context, token string, args Properties) (Properties, error)
}

// Serve is the main function of a stand-in.
func Serve(version string, cloud Cloud) {
	log.SetOutput(os.Stderr) // Pulumi's SDK has turned it off
	handle, err := rpcutil.ServeWithOptions(rpcutil.ServeOptions{Init: func(s *grpc.Server) error {
		pulumirpc.RegisterResourceProviderServer(s, server{version: version, cloud: cloud})
		return nil
	}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(handle.Port)
	if err := <-handle.Done; err != nil {
		log.Fatal(err)
	}
}

type server struct {
	pulumirpc.UnimplementedResourceProviderServer
	version string
	cloud   Cloud
}

func encode(p Properties, err error) (*structpb.Struct, error) {
	if err != nil {
		return nil, err
	}
	return structpb.NewStruct(p)
}

func (s server) GetPluginInfo(context.Context, *emptypb.Empty) (*pulumirpc.PluginInfo, error) {
	return &pulumirpc.PluginInfo{Version: s.version}, nil
}

func (s server) Configure(_ context.Context, r *pulumirpc.ConfigureRequest) (*pulumirpc.ConfigureResponse, error) {
	s.cloud.Configure(r.GetArgs().AsMap())
	return &pulumirpc.ConfigureResponse{}, nil
}

func (server) Check(_ context.Context, r *pulumirpc.CheckRequest) (*pulumirpc.CheckResponse, error) {
	return &pulumirpc.CheckResponse{Inputs: r.GetNews()}, nil
}

func (s server) Diff(_ context.Context, r *pulumirpc.DiffRequest) (*pulumirpc.DiffResponse, error) {
	old, now := r.GetOldInputs().AsMap(), r.GetNews().AsMap()
	response := &pulumirpc.DiffResponse{Changes: pulumirpc.DiffResponse_DIFF_SOME, DeleteBeforeReplace: true}
	if reflect.DeepEqual(old, now) {
		response.Changes = pulumirpc.DiffResponse_DIFF_NONE
	}
	for _, key := range s.cloud.Replaces(r.GetType()) {
		if !reflect.DeepEqual(old[key], now[key]) {
			response.Replaces = append(response.Replaces, key)
		}
	}
	return response, nil
}

func (s server) Create(ctx context.Context, r *pulumirpc.CreateRequest) (*pulumirpc.CreateResponse, error) {
	id, outputs, err := s.cloud.Write(ctx, r.GetType(), "", r.GetProperties().AsMap())
	properties, err := encode(outputs, err)
	return &pulumirpc.CreateResponse{Id: id, Properties: properties}, err
}

func (s server) Update(ctx context.Context, r *pulumirpc.UpdateRequest) (*pulumirpc.UpdateResponse, error) {
	_, outputs, err := s.cloud.Write(ctx, r.GetType(), r.GetId(), r.GetNews().AsMap())
	properties, err := encode(outputs, err)
	return &pulumirpc.UpdateResponse{Properties: properties}, err
}

func (s server) Read(ctx context.Context, r *pulumirpc.ReadRequest) (*pulumirpc.ReadResponse, error) {
	inputs, outputs, err := s.cloud.Read(ctx, r.GetType(), r.GetId(), r.GetInputs().AsMap())
	if outputs == nil {
		return &pulumirpc.ReadResponse{}, err
	}
	response := &pulumirpc.ReadResponse{Id: r.GetId()}
	response.Inputs, err = encode(inputs, err)
	response.Properties, err = encode(outputs, err)
	return response, err
}

func (s server) Delete(ctx context.Context, r *pulumirpc.DeleteRequest) (*emptypb.Empty, error) {
	return &emptypb.Empty{}, s.cloud.Delete(ctx, r.GetType(), r.GetId())
}

func (s server) Invoke(ctx context.Context, r *pulumirpc.InvokeRequest) (*pulumirpc.InvokeResponse, error) {
	result, err := encode(s.cloud.Invoke(ctx, r.GetTok(), r.GetArgs().AsMap()))
	return &pulumirpc.InvokeResponse{Return: result}, err
}
