// Package crash kills the built binary with SIGKILL while both wires write to the same queues.
//
// The tests keep a ledger of every acknowledgement and audit the log against it: nothing
// acknowledged is lost or moved, nothing is stored twice, an idempotent producer's records keep
// their order, and nothing that a consumer saw is taken back. A second ledger holds delayed, half and
// retried messages: none is early, and each has one copy or none, as promised. The verify build tag adds
// the long runs.
package crash
