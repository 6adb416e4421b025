// Package aws is the state that the stand-ins for the aws provider and the aws command share: a
// folder with a file for each cluster, and a log of writes.
package aws

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
)

// DirVariable names the folder.
const DirVariable = "LAB_AWS_DIR"

// Cluster is a real cluster that the stand-ins present as an EKS cluster.
type Cluster struct {
	ARN, Endpoint, Authority, Token, Issuer string
}

// Save registers the cluster under a name.
func (c Cluster) Save(dir, name string) error {
	data, err := json.Marshal(c)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, name+".json"), data, 0o600)
}

// Load returns the cluster that is registered under a name.
func Load(name string) (c Cluster, err error) {
	data, err := os.ReadFile(filepath.Join(os.Getenv(DirVariable), filepath.Base(name)+".json"))
	if err != nil {
		return c, fmt.Errorf("ResourceNotFoundException: No cluster found for name: %s", name)
	}
	err = json.Unmarshal(data, &c)
	return c, err
}
