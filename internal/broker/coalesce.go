package broker

import (
	"bufio"
	"net"
	"sync"
	"time"
)

// coalescing gathers the writes of half a millisecond into one. The AMQP client flushes after every publish, and that
// system call, with the broker's read to match, is the largest cost of moving a small message.
type coalescing struct {
	net.Conn
	mu     sync.Mutex
	buffer *bufio.Writer
	due    bool
}

func coalesce(socket net.Conn) net.Conn {
	return &coalescing{Conn: socket, buffer: bufio.NewWriterSize(socket, 64<<10)}
}

func (c *coalescing) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.due {
		c.due = true
		time.AfterFunc(500*time.Microsecond, c.flush)
	}
	return c.buffer.Write(p)
}

func (c *coalescing) flush() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.due = false; c.buffer.Flush() != nil {
		c.Close() // which the reader notices
	}
}
