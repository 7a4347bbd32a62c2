package replication

import "go.etcd.io/raft/v3"

// The simulation lies outside the package, beside the sequencer, and sends what a node would.
var (
	WriteMessage = writeMessage
	ReadMessage  = readMessage
	ReadFrame    = readFrame
)

// PlantBug has a leader count an entry as committed as soon as its own disk holds it.
func (r *Replica) PlantBug() {
	r.commitRule = func(ready *raft.Ready) uint64 {
		if r.lead != nil {
			return r.log.last().Index
		}
		return heldByMajority(ready)
	}
}

// LastIndex is where the log ends.
func (r *Replica) LastIndex() uint64 { return r.log.last().Index }
