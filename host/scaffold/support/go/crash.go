package slotwise

import (
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"strings"
	"unsafe"
)

// How many of a panic's callers are named.
const placesMax = 5

// What the paths of the project's own files begin with.
var module string

func init() {
	if build, ok := debug.ReadBuildInfo(); ok {
		module = build.Main.Path + "/"
	}
	overrideWrite = writeForRuntime
}

//go:wasmimport slotwise_guest_adapter trap
func trap()

// reportPanic says it all in one line. The host quotes only the last lines before a trap, and Go's own
// report ends with the least useful ones.
func reportPanic() {
	if cause := recover(); cause != nil {
		message := strings.ReplaceAll(fmt.Sprint(cause), "\n", " ")
		fmt.Fprintf(os.Stderr, "panic: %s%s\n", message, places())
		trap()
	}
}

// places names the callers that are not of Go's runtime or of this module, innermost first.
func places() string {
	callers := make([]uintptr, 64)
	frames := runtime.CallersFrames(callers[:runtime.Callers(0, callers)])
	text, link, count := "", ", at", 0
	for more := true; more && count < placesMax; {
		var frame runtime.Frame
		frame, more = frames.Next()
		root, _, _ := strings.Cut(strings.ReplaceAll(frame.Function, "/", "."), ".")
		if root == "runtime" || root == "internal" || root == "slotwise" || !strings.HasSuffix(frame.File, ".go") {
			continue
		}
		text += fmt.Sprintf("%s %s:%d in %s", link, strings.TrimPrefix(frame.File, module), frame.Line, frame.Function)
		link, count = ", from", count+1
	}
	return text
}

//go:linkname overrideWrite runtime.overrideWrite
var overrideWrite func(descriptor uintptr, bytes unsafe.Pointer, length int32) int32

//go:wasmimport wasi_snapshot_preview1 fd_write
//go:noescape
func fdWrite(descriptor uint32, buffers unsafe.Pointer, count uint32, written *uint32) uint32

var isDying, hasNamedOwnFile bool

// writeForRuntime handles what reportPanic cannot recover: a panic in a goroutine or in an init function,
// and a fatal error. It puts Go's report on one line, and traps after the first place in the project.
// A dying runtime calls it with one word at a time, and cannot allocate.
func writeForRuntime(descriptor uintptr, bytes unsafe.Pointer, length int32) int32 {
	text := unsafe.String((*byte)(bytes), length)
	isDying = isDying || text == "panic: " || text == "fatal error: "
	hasNamedOwnFile = hasNamedOwnFile || isDying && strings.HasPrefix(text, module) && strings.HasSuffix(text, ".go")
	if !isDying {
		write(descriptor, text)
		return length
	}
	for {
		line, rest, isEnded := strings.Cut(text, "\n")
		write(descriptor, strings.TrimPrefix(strings.Trim(line, "\t"), module))
		if !isEnded {
			return length
		}
		if hasNamedOwnFile {
			trap()
		}
		write(descriptor, " ")
		text = rest
	}
}

func write(descriptor uintptr, text string) {
	for written := uint32(0); text != ""; text = text[written:] {
		buffer := [2]uint32{uint32(uintptr(unsafe.Pointer(unsafe.StringData(text)))), uint32(len(text))}
		if fdWrite(uint32(descriptor), unsafe.Pointer(&buffer), 1, &written) != 0 {
			return
		}
	}
}
