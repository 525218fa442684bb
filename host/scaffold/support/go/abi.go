// Package abi keeps memory alive while the host or the bindings know it only by its address.
// The collector moves nothing on the heap, so holding a pointer is enough.
package abi

import "unsafe"

var (
	// What the host has written, and the bindings may not have read yet.
	received []unsafe.Pointer
	// How many calls to the host are under way. With goroutines it can be several.
	calls int
)

// A Pinner holds what one call passes.
type Pinner struct {
	held      []unsafe.Pointer
	isCounted bool
}

// Pin holds a pointer until Unpin.
func (p *Pinner) Pin(pointer unsafe.Pointer) { p.held = append(p.held, pointer) }

// Unpin ends the call.
func (p *Pinner) Unpin() {
	if p.isCounted {
		if calls--; calls <= 0 {
			Unpin()
		}
	}
	*p = Pinner{}
}

// Unpin lets go of all that was received. The bindings call it once they have read a hook's arguments.
func Unpin() {
	clear(received)
	received, calls = received[:0], 0
}

// Allocate returns memory for one call. Every call that receives anything begins with it.
func Allocate(pinner *Pinner, size, _ uintptr) unsafe.Pointer {
	if !pinner.isCounted {
		pinner.isCounted = true
		calls++
	}
	pointer := allocate(size)
	pinner.Pin(pointer)
	return pointer
}

// No type of the interface needs to be aligned to more than a word.
func words(size uintptr) uintptr { return (size + 7) / 8 }

func allocate(size uintptr) unsafe.Pointer {
	return unsafe.Pointer(unsafe.SliceData(make([]uint64, words(size))))
}

// WASI's adapter asks for two pages while Go's runtime starts, when there is no heap yet.
var (
	early     [2 * 65536 / 8]uint64
	earlyUsed uintptr
	hasHeap   bool
)

func init() { hasHeap = true }

//go:linkname procPin runtime.procPin
func procPin() int

//go:linkname procUnpin runtime.procUnpin
func procUnpin()

//go:wasmexport cabi_realloc
func reallocate(old unsafe.Pointer, oldSize, _, size uintptr) unsafe.Pointer {
	if !hasHeap {
		block := early[earlyUsed:][:words(size)]
		earlyUsed += words(size)
		return unsafe.Pointer(unsafe.SliceData(block))
	}
	// A collection would let other goroutines run, and none may call the host from here.
	procPin()
	pointer := allocate(size)
	received = append(received, pointer)
	procUnpin()
	copy(unsafe.Slice((*byte)(pointer), size), unsafe.Slice((*byte)(old), oldSize))
	return pointer
}
