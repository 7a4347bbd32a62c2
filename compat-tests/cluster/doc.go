// Package cluster tests groups of real processes: starting, growing and shrinking them, and what their
// clients see while nodes are killed, paused and cut off. The long rounds have the build tag verify.
package cluster
