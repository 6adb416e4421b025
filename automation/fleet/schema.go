package fleet

import _ "embed" // for the schema

// schema is generated from the types and their comments by `go test -run TestTheSchemaIsCurrent -update`.
//
//go:embed schema.json
var schema string

// Schema returns the JSON Schema of a fleet file, for editors. It describes the keys and their types.
// Only Validate checks the rules that involve several keys.
func Schema() string { return schema }
