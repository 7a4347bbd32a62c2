// InitProducerId, versions 0 to 5.
//
// An idempotent producer gets an id that was never issued before, with epoch 0,
// whatever id it had. Transactions are not supported. A transactional id gets
// TRANSACTIONAL_ID_AUTHORIZATION_FAILED, because that ends the attempt in every
// client, while librdkafka retries most other codes. The reply has no field for
// a reason, so the log gives it.

package kafkaapi

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func (s *Server) initProducerID(ctx context.Context, from caller, request *kmsg.InitProducerIDRequest) *kmsg.InitProducerIDResponse {
	response := kmsg.NewPtrInitProducerIDResponse()
	response.ProducerEpoch = -1
	if request.TransactionalID != nil {
		s.logger.Warn("refused a transactional producer: Kafka transactions are not supported",
			"transactional_id", *request.TransactionalID, "client_id", from.clientID, "host", from.host)
		response.ErrorCode = kerr.TransactionalIDAuthorizationFailed.Code
		return response
	}
	id, err := s.broker.NewProducerID(ctx)
	if err != nil {
		// Clients retry this code, and give up on KAFKA_STORAGE_ERROR.
		response.ErrorCode = kerr.CoordinatorLoadInProgress.Code
		return response
	}
	response.ProducerID, response.ProducerEpoch = id, 0
	return response
}
