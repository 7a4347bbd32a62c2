//go:build verify

package broker_test

func init() { simulationSeeds = 1000 }
