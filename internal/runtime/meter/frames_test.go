package meter

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"
	"testing"
)

type heard struct{ text []byte }

func (h *heard) beginMessage(int64) error   { return h.feedMessage([]byte("<")) }
func (h *heard) endMessage() error          { return h.feedMessage([]byte(">")) }
func (h *heard) feedMessage(p []byte) error { h.text = append(h.text, p...); return nil }

func hear(stream []byte, piece int) (string, error) {
	var h heard
	f := frames{to: &h}
	for part := range slices.Chunk(stream, piece) {
		if err := f.feed(part); err != nil {
			return string(h.text), err
		}
	}
	return string(h.text), nil
}

func maskedFrame(first byte, payload []byte) []byte {
	mask := []byte{1, 2, 3, 4}
	frame := append(binary.BigEndian.AppendUint64([]byte{first, maskBit | length64}, uint64(len(payload))), mask...)
	for i, c := range payload {
		frame = append(frame, c^mask[i%4])
	}
	return frame
}

func FuzzFrames(f *testing.F) {
	f.Add([]byte("hello"), uint8(0))
	f.Add([]byte{}, uint8(0))
	f.Add(farewell(bytes.Repeat([]byte("x"), 9000)), uint8(200))
	f.Fuzz(func(t *testing.T, data []byte, size uint8) {
		const opPing = 9
		piece, half := int(size)+1, len(data)/2
		stream := slices.Concat(maskedFrame(opText, data[:half]), maskedFrame(finalBit|opPing, []byte("ping")), maskedFrame(finalBit, data[half:]), farewell([]byte("bye")))
		if got, err := hear(stream, piece); err != nil || got != "<"+string(data)+"><bye>" {
			t.Errorf("got %q, %v", got, err)
		}
		whole, wholeErr := hear(data, len(data)+1)
		if got, err := hear(data, piece); got != whole || !errors.Is(err, wholeErr) {
			t.Errorf("got %q and %q", whole, got)
		}
	})
}

func TestACompressedOrStrayFrameEndsTheSocket(t *testing.T) {
	const compressed = 0x40
	for _, first := range []byte{finalBit | compressed | opText, finalBit | opContinuation} {
		if _, err := hear(maskedFrame(first, []byte("{}")), 1); err == nil {
			t.Errorf("%#x passed", first)
		}
	}
}
