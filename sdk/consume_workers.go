package sdk

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twinmq/twinmq/internal/property"
	"github.com/twinmq/twinmq/protocol/rocketmq"
	"github.com/twinmq/twinmq/sdk/internal/window"
)

// Workers exist only while there is work. One that leaves work behind starts one more, so slow handlers
// soon have all of Concurrency, and quick ones run through a page on a few goroutines.

// strayPatience lets the consumers of a group's topics start and stop at different moments.
const strayPatience = 10 * time.Second

// job is one call of a handler: neighbours in one queue.
type job struct {
	consumer *consumer
	feed     *feed
	messages []rocketmq.Message
	first    window.Ticket
	// These are the feed's or, for a retry, end with the feed's or the consumer's.
	ctx, handlerCtx context.Context
}

// offer puts the feed in line for a worker if a job can begin. It needs mu.
func (f *feed) offer() {
	if f.offered || len(f.waiting) == 0 || (f.settings.Ordered && f.jobs > 0) {
		return
	}
	c := f.share.consumer
	if c == nil {
		c = f.consumerOfRetry()
	}
	if c != nil && c.ctx.Err() == nil {
		f.offered, c.ready = true, append(c.ready, f)
		c.addWorker()
	}
}

func (f *feed) consumerOfRetry() *consumer {
	g := f.share.group
	if c := g.consumers[string(originalTopic(&f.waiting[0][0]))]; c != nil {
		f.straySince = time.Time{}
		return c
	}
	if f.straySince.IsZero() {
		f.straySince = time.Now()
	}
	if time.Since(f.straySince) < strayPatience {
		return nil
	}
	return g.strays
}

func originalTopic(retry *rocketmq.Message) []byte {
	topic, _ := retry.Properties.Get(property.OriginTopic)
	return topic
}

// offerRetries needs mu.
func (g *group) offerRetries() {
	if g.retries != nil {
		for _, f := range g.retries.feeds {
			f.offer()
		}
	}
}

// addWorker needs mu.
func (c *consumer) addWorker() {
	if !c.starting && len(c.ready) > 0 && c.workers < c.Concurrency {
		c.starting = true
		c.workers++
		go c.work()
	}
}

func (c *consumer) work() {
	w, mu := &worker{job: job{consumer: c}}, &c.group.mu
	performing := false
	defer func() {
		if performing { // the handler has called runtime.Goexit
			mu.Lock()
			w.report()
		}
		c.workers--
		c.addWorker()
		wake(c.idle)
		mu.Unlock()
	}()
	mu.Lock()
	for c.starting = false; c.take(&w.job); w.report() {
		mu.Unlock()
		performing = true
		w.perform()
		performing = false
		mu.Lock()
	}
}

// take fills in the next job, if there is one. It needs mu.
func (c *consumer) take(j *job) bool {
	for len(c.ready) > 0 && c.ctx.Err() == nil {
		f := c.ready[0]
		c.ready = slices.Delete(c.ready, 0, 1)
		if f.offered = false; f.ctx.Err() != nil || !f.trustsLock() {
			continue
		}
		page := f.waiting[0]
		count := min(len(page), c.batchSize)
		for index := 1; f.share.consumer == nil && index < count; index++ {
			if string(originalTopic(&page[index])) != string(originalTopic(&page[0])) {
				count = index
			}
		}
		if f.waiting[0] = page[count:]; count == len(page) {
			f.waiting = slices.Delete(f.waiting, 0, 1)
		}
		j.feed, j.messages, j.first = f, page[:count], f.nextTicket
		f.nextTicket += window.Ticket(count)
		f.jobs++
		f.offer()
		f.wakeIfRoomy()
		c.addWorker()
		return true
	}
	return false
}

// settle ends a job. One that did not finish stops its feed, and comes again with the next. It needs mu.
func (j *job) settle(finished bool) {
	f := j.feed
	if finished {
		for index := range j.messages {
			f.window.Finish(j.first + window.Ticket(index))
		}
	} else {
		f.stop()
	}
	if f.jobs--; f.jobs == 0 && f.ctx.Err() != nil {
		wake(f.progress)
		if f.unstuck != nil {
			f.unstuck()
		}
	}
	f.wakeIfRoomy()
	f.offer()
}

func (f *feed) wakeIfRoomy() {
	if f.paused && f.mayPull() {
		f.paused = false
		wake(f.progress)
	}
}

// worker is a goroutine's present job, and what it reuses from one to the next.
type worker struct {
	job
	one [1]Delivery
	// finished says that the job's messages may be committed, unless the watchdog has settled it.
	finished, settled bool
	// watchdog settles the job of a handler that overstays, and then signals overstayed.
	watchdog   *time.Timer
	overstayed chan struct{}
}

// report needs mu.
func (w *worker) report() {
	if !w.settled {
		w.settle(w.finished)
	}
}

// perform sets finished and settled.
func (w *worker) perform() {
	c, f := w.consumer, w.feed
	w.finished, w.settled = false, false
	if w.ctx, w.handlerCtx = f.ctx, f.handlerCtx; f.share.consumer == nil {
		both := newLifetime(c.ctx, c.handlerCtx)
		defer both.end()
		defer context.AfterFunc(f.ctx, both.stop)()
		defer context.AfterFunc(f.handlerCtx, both.abort)()
		w.ctx, w.handlerCtx = both.ctx, both.handlerCtx
	}
	deliveries := w.one[:0]
	if c.handleBatch != nil {
		deliveries = make([]Delivery, 0, len(w.messages)) // the handler may keep it
	}
	readable := w.messages
	for index := range w.messages {
		deliveries = deliveries[:len(deliveries)+1]
		err := deliveries[len(deliveries)-1].fill(f.queue, &w.messages[index])
		if err == nil {
			continue
		}
		if deliveries = deliveries[:len(deliveries)-1]; !w.handBack(w.messages[index:index+1], DeadLetter(err)) {
			return
		}
		readable = slices.Concat(readable[:len(deliveries)], w.messages[index+1:])
	}
	if len(readable) == 0 {
		w.finished = true
		return
	}
	if !c.retriesInPlace() {
		w.armWatchdog()
	}
	// Deferred, so that a handler that ends the goroutine fails like any other.
	err := errExited
	defer func() { w.conclude(readable, err) }()
	err = w.call(deliveries)
}

func (w *worker) armWatchdog() {
	if patience := w.consumer.Timeout + abortGrace; w.watchdog == nil {
		w.overstayed = make(chan struct{}, 1)
		w.watchdog = time.AfterFunc(patience, w.giveUp)
	} else {
		w.watchdog.Reset(patience)
	}
}

// conclude follows the first call of the handler.
func (w *worker) conclude(messages []rocketmq.Message, err error) {
	switch {
	case w.consumer.retriesInPlace():
		w.finished = w.retryInPlace(messages, err)
	case w.watchdog.Stop():
		w.finished = err == nil || w.handBack(messages, err)
	default:
		<-w.overstayed
		w.settled = true
	}
}

// giveUp frees the queue of a stuck handler. Its worker stays taken, so Concurrency still holds.
func (w *worker) giveUp() {
	finished := w.handBack(w.messages, fmt.Errorf("the handler has not returned within %v", w.consumer.Timeout))
	w.feed.mu.Lock()
	w.settle(finished)
	w.feed.mu.Unlock()
	w.overstayed <- struct{}{}
}

func (j *job) call(deliveries []Delivery) (err error) {
	ctx := &callContext{parent: j.handlerCtx, deadline: time.Now().Add(j.consumer.Timeout)}
	defer ctx.end()
	return guarded(func() error {
		if j.consumer.handleOne != nil {
			return j.consumer.handleOne(j.consumer.propagator.receive(ctx, &deliveries[0].Message), deliveries[0])
		}
		return j.consumer.handleBatch(ctx, deliveries)
	})
}

// callAside is call on a goroutine that the handler may end.
func (j *job) callAside(deliveries []Delivery) error {
	var calling sync.WaitGroup
	err := errExited
	calling.Go(func() { err = j.call(deliveries) })
	calling.Wait()
	return err
}
