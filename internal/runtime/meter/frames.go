package meter

import (
	"encoding/binary"
	"errors"
)

// The parts of a WebSocket frame, from RFC 6455.
const (
	finalBit     = 0x80
	reservedBits = 0x70
	opcodeBits   = 0x0f
	controlBit   = 0x08
	maskBit      = 0x80

	opContinuation = 0
	opText         = 1
	opClose        = 8

	length16 = 126
	length64 = 127

	policyViolation = 1008
)

var errBadFrame = errors.New("a WebSocket frame breaks the protocol, or uses an extension")

// messages takes the data messages of one direction. An error ends the socket.
type messages interface {
	// beginMessage gets the size of the first frame.
	beginMessage(size int64) error
	feedMessage(p []byte) error
	endMessage() error
}

// frames reads one direction of a WebSocket, in pieces of any size.
type frames struct {
	to     messages
	header []byte
	plain  [4 << 10]byte
	// left is what is to come of this frame's payload, and done what has.
	left, done                uint64
	mask                      [4]byte
	isData, isLast, inMessage bool
}

// isIdle reports whether a frame of another message could come next.
func (f *frames) isIdle() bool { return len(f.header) == 0 && f.left == 0 && !f.inMessage }

func (f *frames) feed(p []byte) (err error) {
	for len(p) > 0 && err == nil {
		n := 1
		if f.left > 0 {
			n, err = f.feedPayload(p)
		} else {
			err = f.feedHeader(p[0])
		}
		p = p[n:]
	}
	return err
}

func (f *frames) feedHeader(c byte) error {
	f.header = append(f.header, c)
	header := f.header
	if len(header) < 2 {
		return nil
	}
	length, lengthBytes, maskBytes := uint64(header[1]&^maskBit), 0, 0
	switch length {
	case length16:
		lengthBytes = 2
	case length64:
		lengthBytes = 8
	}
	if header[1]&maskBit != 0 {
		maskBytes = len(f.mask)
	}
	if len(header) < 2+lengthBytes+maskBytes {
		return nil
	}
	if lengthBytes > 0 {
		var wide [8]byte
		copy(wide[len(wide)-lengthBytes:], header[2:2+lengthBytes])
		length = binary.BigEndian.Uint64(wide[:])
	}
	f.mask = [4]byte{}
	copy(f.mask[:], header[2+lengthBytes:])
	f.header, f.left, f.done = header[:0], length, 0
	return f.beginFrame(header[0])
}

func (f *frames) beginFrame(first byte) error {
	f.isData, f.isLast = first&controlBit == 0, first&finalBit != 0
	continues := first&opcodeBits == opContinuation
	if first&reservedBits != 0 || f.isData && continues != f.inMessage {
		return errBadFrame
	}
	if f.isData && !continues {
		f.inMessage = true
		if err := f.to.beginMessage(int64(min(f.left, maxCount))); err != nil {
			return err
		}
	}
	return f.endIfDone()
}

func (f *frames) feedPayload(p []byte) (int, error) {
	plain := f.plain[:]
	n := copy(plain[:min(uint64(len(plain)), f.left)], p)
	for i := range n {
		plain[i] ^= f.mask[(f.done+uint64(i))%4]
	}
	f.left, f.done = f.left-uint64(n), f.done+uint64(n)
	if f.isData {
		if err := f.to.feedMessage(plain[:n]); err != nil {
			return n, err
		}
	}
	return n, f.endIfDone()
}

func (f *frames) endIfDone() error {
	if f.left > 0 || !f.isData || !f.isLast {
		return nil
	}
	f.inMessage = false
	return f.to.endMessage()
}

// farewell is a server's last message, of under 64 KiB, and its close frame.
func farewell(text []byte) []byte {
	sent := []byte{finalBit | opText, byte(len(text))}
	if len(text) >= length16 {
		sent = binary.BigEndian.AppendUint16([]byte{finalBit | opText, length16}, uint16(len(text)))
	}
	return binary.BigEndian.AppendUint16(append(append(sent, text...), finalBit|opClose, 2), policyViolation)
}
