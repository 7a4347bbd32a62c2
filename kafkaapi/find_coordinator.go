package kafkaapi

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	coordinatorOfGroup       = 0
	coordinatorOfTransaction = 1
	coordinatorOfShare       = 2
)

// findCoordinator serves FindCoordinator, versions 0 to 6. The group's leader coordinates every group and transaction.
// Version 1 adds the kind of key, and version 4 asks for many keys at once.
func (s *Server) findCoordinator(_ context.Context, from caller, request *kmsg.FindCoordinatorRequest) *kmsg.FindCoordinatorResponse {
	var found kmsg.FindCoordinatorResponseCoordinator
	placed, err := s.placement(from), checkCoordinatorType(request)
	for _, node := range placed.brokers {
		if node.NodeID == placed.leader {
			found = kmsg.FindCoordinatorResponseCoordinator{NodeID: node.NodeID, Host: node.Host, Port: node.Port}
		}
	}
	if err == nil && placed.leader == noNode {
		err = refuse(kerr.CoordinatorNotAvailable, "the broker group has no leader")
	}
	if err != nil {
		found = kmsg.FindCoordinatorResponseCoordinator{NodeID: -1, Port: -1, ErrorCode: errorCode(err), ErrorMessage: errorMessage(err)}
	}
	response := kmsg.NewPtrFindCoordinatorResponse()
	response.NodeID, response.Host, response.Port = found.NodeID, found.Host, found.Port
	response.ErrorCode, response.ErrorMessage = found.ErrorCode, found.ErrorMessage
	for _, key := range distinctGroups(request.CoordinatorKeys) {
		found.Key = key
		response.Coordinators = append(response.Coordinators, found)
	}
	return response
}

func checkCoordinatorType(request *kmsg.FindCoordinatorRequest) error {
	switch request.CoordinatorType {
	case coordinatorOfGroup, coordinatorOfTransaction:
		return nil
	case coordinatorOfShare:
		return refuse(kerr.InvalidRequest, "this broker does not support share groups")
	default:
		return refuse(kerr.InvalidRequest, "coordinator type %d is unknown", request.CoordinatorType)
	}
}
