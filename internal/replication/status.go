package replication

import (
	"fmt"
	"log/slog"

	"go.etcd.io/raft/v3"
)

// Standing is a replica's view of its group.
type Standing struct {
	Term uint64
	// Leader is the ID of the member that leads, or zero. This node counts once its host may decide.
	Leader  uint64
	Members Membership
	// Leads counts this node's leads, of which one term can have several.
	Leads int
	// Progress is by member ID. Only a leader has it.
	Progress map[uint64]Progress
}

// Progress is how far a member has followed.
type Progress struct {
	// Lag counts the committed entries that it lacks.
	Lag             uint64
	Running, InSync bool
}

// Leader returns Standing's first two fields.
func (r *Replica) Leader() (term, leader uint64) {
	status := r.raft.BasicStatus()
	if r.unsaved != nil || status.RaftState == raft.StateLeader && r.lead == nil {
		return status.GetTerm(), raft.None
	}
	return status.GetTerm(), status.Lead
}

// Standing returns the present view.
func (r *Replica) Standing() Standing {
	standing := Standing{Members: r.members, Leads: r.leads}
	if standing.Term, standing.Leader = r.Leader(); r.lead == nil {
		return standing
	}
	r.noteProgress()
	standing.Progress = map[uint64]Progress{}
	for _, member := range r.members.Members {
		held := min(r.lead.follower(member.ID).match, r.log.applied.Index)
		standing.Progress[member.ID] = Progress{Lag: r.log.applied.Index - held, Running: r.alive(member.ID), InSync: r.inSync(member.ID)}
	}
	return standing
}

// raftLogger keeps Raft's running commentary, which names members by their random IDs, at debug level.
type raftLogger struct{ logger *slog.Logger }

func (raftLogger) Debug(...any)                       {}
func (raftLogger) Debugf(string, ...any)              {}
func (l raftLogger) Info(values ...any)               { l.Infof("%s", fmt.Sprint(values...)) }
func (l raftLogger) Warning(values ...any)            { l.Info(values...) }
func (l raftLogger) Warningf(format string, v ...any) { l.Infof(format, v...) }
func (l raftLogger) Error(values ...any)              { l.Errorf("%s", fmt.Sprint(values...)) }
func (raftLogger) Panic(values ...any)                { panic(fmt.Sprint(values...)) }
func (raftLogger) Panicf(format string, v ...any)     { panic(fmt.Sprintf(format, v...)) }
func (l raftLogger) Fatal(values ...any)              { l.Panic(values...) }
func (l raftLogger) Fatalf(format string, v ...any)   { l.Panicf(format, v...) }

func (l raftLogger) Infof(format string, values ...any) {
	l.logger.Debug("raft", "event", fmt.Sprintf(format, values...))
}

func (l raftLogger) Errorf(format string, values ...any) {
	l.logger.Error("raft", "event", fmt.Sprintf(format, values...))
}
