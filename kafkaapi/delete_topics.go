// DeleteTopics, versions 0 to 6.
//
// Topics are given by name or, in version 6, by id. The reply waits until the
// deletions are synced, whatever the request's timeout. A topic that is created
// again starts empty, under a new id.

package kafkaapi

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/twinmq/twinmq/internal/broker"
)

func (s *Server) deleteTopics(ctx context.Context, _ caller, request *kmsg.DeleteTopicsRequest) *kmsg.DeleteTopicsResponse {
	topics := request.Topics
	for _, name := range request.TopicNames {
		topics = append(topics, kmsg.DeleteTopicsRequestTopic{Topic: &name})
	}
	referenceOf := func(topic kmsg.DeleteTopicsRequestTopic) topicReference {
		return newTopicReference(topic.Topic, topic.TopicID)
	}
	topics, repeated := distinctBy(topics, referenceOf)
	response := kmsg.NewPtrDeleteTopicsResponse()
	response.Topics = make([]kmsg.DeleteTopicsResponseTopic, len(topics))
	shareSyncs(len(topics), func(i int) {
		answer := kmsg.DeleteTopicsResponseTopic{Topic: topics[i].Topic, TopicID: topics[i].TopicID}
		var err error
		switch reference := referenceOf(topics[i]); {
		case repeated[reference]:
			err = errRepeatedTopic
		case reference.byID() && answer.Topic != nil && *answer.Topic != "":
			// If the two disagreed, either choice could delete the wrong topic.
			err = refuse(kerr.InvalidRequest, "give a topic's name or its id, not both")
		default:
			err = s.deleteTopic(ctx, reference, &answer)
		}
		answer.ErrorCode, answer.ErrorMessage = errorCode(err), errorMessage(err)
		response.Topics[i] = answer
	})
	return response
}

func (s *Server) deleteTopic(ctx context.Context, reference topicReference, answer *kmsg.DeleteTopicsResponseTopic) error {
	topic, err := s.topicReferredTo(reference)
	if err != nil {
		return err
	}
	answer.Topic, answer.TopicID = &topic.Name, topic.ID
	err = s.broker.DeleteTopic(ctx, topic.ID)
	if errors.Is(err, broker.ErrHasViews) {
		// Before version 5 the reply has no field for the reason.
		s.logger.Warn("refused to delete a topic", "cause", err)
	}
	if reference.byID() && errors.Is(err, broker.ErrUnknownTopic) {
		return refuse(kerr.UnknownTopicID, "%v", err)
	}
	return err
}
