package slotwise

import (
	"math"
	"strings"
	"time"

	"slotwise/cluster"
	"slotwise/wit"
)

//go:wasmimport slotwise_guest_adapter set_clock
func setClock(nanoseconds int64)

// call runs a hook, with Go's clock at the cycle's time.
func call[T any](hook func() (T, error)) wit.Result[T, string] {
	defer reportPanic()
	const second = int64(time.Second)
	setClock(min(max(cluster.Now(), 0), math.MaxInt64/second) * second)
	return result(hook())
}

func result[T any](value T, err error) wit.Result[T, string] {
	if err != nil {
		return wit.Err[T](strings.ToValidUTF8(err.Error(), "\uFFFD"))
	}
	return wit.Ok[T, string](value)
}
