package fleetstack

import "context"

type renderKey struct{}

// Rendering returns the context for a program that runs only so that its resources can be listed. Nothing reads the outputs of its
// components, so they need not make any.
func Rendering(ctx context.Context) context.Context { return context.WithValue(ctx, renderKey{}, true) }

// IsRendering reports whether a context comes from Rendering.
func IsRendering(ctx context.Context) bool { return ctx.Value(renderKey{}) != nil }
