//go:build verify && !race

package replication_test

func init() { seeds = 3000 }
