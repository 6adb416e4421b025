package stacks

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestARollbackTakesCurrentSecretsButNotToAnotherHost(t *testing.T) {
	describe := func(host, variable string) Cluster {
		return parse(t, "kubernetes: {}\nsecrets: {db: {env: "+variable+"}}\n"+
			"syncs: {p: {git: {url: 'https://"+host+"/a.git', username: u, password: {env: "+variable+"}}, kustomizations: {}}}")
	}
	old := describe("old.example.com", "OLD")
	assert.Equal(t, Reference{Env: "NEW"}, old.withSecretsOf(describe("old.example.com", "NEW")).Syncs["p"].Git.Password)

	moved := old.withSecretsOf(describe("new.example.com", "NEW"))
	assert.Equal(t, Reference{Env: "OLD"}, moved.Syncs["p"].Git.Password)
	assert.Equal(t, Reference{Env: "NEW"}, moved.Secrets["db"])
}
