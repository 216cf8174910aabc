package judge

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
)

// maxBodyBytes bounds a form or a JSON body, which is read whole before it is judged.
const maxBodyBytes = 32 << 20

var (
	errTooLarge = fmt.Errorf("its body is larger than the %d MiB that can be judged", maxBodyBytes>>20)
	errCutShort = errors.New("its body ends early")
)

// heldBody gives again what was read of a body, and then its rest.
type heldBody struct {
	read []byte
	rest io.ReadCloser
	// release gives back the room that read takes. It may be called again.
	release func()
}

func (b *heldBody) Read(p []byte) (int, error) {
	if len(b.read) == 0 {
		return b.rest.Read(p)
	}
	n := copy(p, b.read)
	if b.read = b.read[n:]; len(b.read) == 0 {
		b.read = nil
		b.release()
	}
	return n, nil
}

func (b *heldBody) Close() error { return b.rest.Close() }

// hold reads a request's whole body, once the sandbox has room for it.
func (j *Judge) hold(r *http.Request, v *Verdict) ([]byte, error) {
	size := r.ContentLength
	switch {
	case size == 0:
		return nil, nil
	case size > maxBodyBytes:
		return nil, errTooLarge
	case size < 0:
		size = maxBodyBytes
	}
	if j.room.Acquire(r.Context(), size) != nil {
		return nil, errCutShort
	}
	content := bytes.NewBuffer(make([]byte, 0, max(r.ContentLength, 0)+bytes.MinRead))
	_, err := content.ReadFrom(io.LimitReader(r.Body, maxBodyBytes+1))
	v.body = &heldBody{content.Bytes(), r.Body, sync.OnceFunc(func() { j.room.Release(size) })}
	r.Body = v.body
	switch {
	case err != nil:
		return nil, errCutShort
	case content.Len() > maxBodyBytes:
		return nil, errTooLarge
	}
	return content.Bytes(), nil
}
