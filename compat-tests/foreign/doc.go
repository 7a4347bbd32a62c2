// Package foreign tests the built broker with unmodified Java, Python and JavaScript clients.
//
// Each client runs inside a small driver process, and all drivers speak one protocol (README.md),
// so a scenario is written once, in Go. Drivers only translate and report: every assertion is here.
// The tests need the build tag compat, and install the clients into .cache/ on first use.
package foreign
