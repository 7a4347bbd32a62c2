package rocketmq

// SendHeader holds the fields of a send. [RequestSend] spells their names out; [RequestSendCompact]
// and [RequestSendBatch] call them a to m.
type SendHeader struct {
	ProducerGroup      []byte
	Topic              []byte
	DefaultTopic       []byte // whose route the producer borrowed, should Topic not exist
	DefaultTopicQueues int32  // how many queues Topic then gets
	QueueID            int32  // negative lets the broker choose
	SysFlag            int32
	BornTime           int64
	Flag               int32
	Properties         Properties
	ReconsumeTimes     int32
	MaxReconsumeTimes  int32 // for a send to a retry topic
	LimitsRetries      bool  // MaxReconsumeTimes is set
	Batch              bool  // the body is a run of BatchMessage
}

// sendFieldNames is indexed by a field's letter, from a.
var sendFieldNames = [...]string{
	"producerGroup", "topic", "defaultTopic", "defaultTopicQueueNums", "queueId", "sysFlag",
	"bornTimestamp", "flag", "properties", "reconsumeTimes", "unitMode", "maxReconsumeTimes", "batch",
}

func sendFieldLetter(name []byte) byte {
	if len(name) == 1 {
		return name[0]
	}
	for i, known := range &sendFieldNames {
		if string(name) == known {
			return 'a' + byte(i)
		}
	}
	return 0
}

// Decode reads the header of any send or reply. Its slices point into the command's.
func (h *SendHeader) Decode(c *Command) error {
	*h = SendHeader{Batch: c.Code == RequestSendBatch}
	r, hasQueue := c.Read(), false
	for _, field := range c.Fields {
		switch value := field.Value; sendFieldLetter(field.Name) {
		case 'a':
			h.ProducerGroup = value
		case 'b':
			h.Topic = value
		case 'c':
			h.DefaultTopic = value
		case 'd':
			h.DefaultTopicQueues = r.parse32("defaultTopicQueueNums", value)
		case 'e':
			h.QueueID, hasQueue = r.parse32("queueId", value), true
		case 'f':
			h.SysFlag = r.parse32("sysFlag", value)
		case 'g':
			h.BornTime = r.parse64("bornTimestamp", value)
		case 'h':
			h.Flag = r.parse32("flag", value)
		case 'i':
			h.Properties = value
		case 'j':
			h.ReconsumeTimes = r.parse32("reconsumeTimes", value)
		case 'l':
			if h.LimitsRetries = len(value) > 0; h.LimitsRetries {
				h.MaxReconsumeTimes = r.parse32("maxReconsumeTimes", value)
			}
		case 'm':
			h.Batch = h.Batch || parseBool(value)
		}
	}
	if len(h.Topic) == 0 {
		r.missing("topic")
	}
	if !hasQueue {
		r.missing("queueId")
	}
	return r.Err()
}

// Encode adds the header's fields to c, under the names that c.Code calls for.
func (h *SendHeader) Encode(c *Command) {
	name := func(letter byte) string {
		i := int(letter - 'a')
		if c.Code == RequestSend || c.Code == RequestSendReply {
			return sendFieldNames[i]
		}
		return "abcdefghijklm"[i : i+1]
	}
	batch := "false"
	if h.Batch {
		batch = "true"
	}
	c.AddBytes(name('a'), h.ProducerGroup).AddBytes(name('b'), h.Topic).AddBytes(name('c'), h.DefaultTopic)
	c.AddInt(name('d'), int64(h.DefaultTopicQueues)).AddInt(name('e'), int64(h.QueueID))
	c.AddInt(name('f'), int64(h.SysFlag)).AddInt(name('g'), h.BornTime).AddInt(name('h'), int64(h.Flag))
	c.AddBytes(name('i'), h.Properties).AddInt(name('j'), int64(h.ReconsumeTimes))
	c.Add(name('k'), "false").Add(name('m'), batch)
	if h.LimitsRetries {
		c.AddInt(name('l'), int64(h.MaxReconsumeTimes))
	}
}

// SendResult holds the fields of the reply to a stored send.
type SendResult struct {
	MessageIDs  []byte // an offset id for each message, joined by commas
	QueueID     int32
	QueueOffset int64 // of the first message
}

// Decode reads the result from a reply. MessageIDs points into the command's fields.
func (s *SendResult) Decode(c *Command) error {
	r := c.Read()
	s.MessageIDs, _ = c.Field("msgId")
	s.QueueID, s.QueueOffset = r.Int32("queueId"), r.Int64("queueOffset")
	return r.Err()
}

// Encode adds the result's fields to c.
func (s *SendResult) Encode(c *Command) {
	c.AddBytes("msgId", s.MessageIDs).AddInt("queueId", int64(s.QueueID)).AddInt("queueOffset", s.QueueOffset)
}

// BatchMessage is one message in the body of a batch send.
type BatchMessage struct {
	Flag       int32
	Body       []byte
	Properties Properties // at most MaxPropertiesSize bytes
}

// batchOverhead counts size, magic, checksum, flag and the two lengths.
const batchOverhead = 4 + 4 + 4 + 4 + 4 + 2

// Append appends the message to a batch body.
func (m *BatchMessage) Append(dst []byte) []byte {
	dst = appendInt32(dst, int32(batchOverhead+len(m.Body)+len(m.Properties)))
	dst = appendInt32(appendInt64(dst, 0), m.Flag)
	dst = append(appendInt32(dst, int32(len(m.Body))), m.Body...)
	return append(appendInt16(dst, len(m.Properties)), m.Properties...)
}

// Decode reads the first message of a batch body and returns what follows it.
func (m *BatchMessage) Decode(data []byte) (rest []byte, err error) {
	r := reader{data: data}
	size := int(r.int32())
	r.bytes(8) // a magic number and a checksum that producers leave zero
	m.Flag = r.int32()
	m.Body = r.bytes(int(r.int32()))
	m.Properties = r.bytes(int(r.int16()))
	if r.short {
		return nil, malformed("a batch ends inside a message")
	}
	if used := len(data) - len(r.data); used != size {
		return nil, malformed("a batched message of %d bytes claims to have %d", used, size)
	}
	return r.data, nil
}
