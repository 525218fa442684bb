// Package wit has the types of WIT that Go lacks.
package wit

// The tags of an Option and of a Result.
const (
	OptionNone, OptionSome = 0, 1
	ResultOk, ResultErr    = 0, 1
)

// An Option holds a value or none. Its zero value is none.
type Option[T any] struct {
	value T
	tag   uint8
}

// Some is an Option with a value.
func Some[T any](value T) Option[T] { return Option[T]{value, OptionSome} }

// None is an Option without one.
func None[T any]() Option[T] { return Option[T]{} }

// Get returns the value, and whether there is one.
func (o Option[T]) Get() (T, bool) { return o.value, o.tag == OptionSome }

// Or returns the value, or the fallback if there is none.
func (o Option[T]) Or(fallback T) T {
	if o.tag == OptionNone {
		return fallback
	}
	return o.value
}

// Some returns the value, and panics if there is none.
func (o Option[T]) Some() T {
	if o.tag == OptionNone {
		panic("the option has no value")
	}
	return o.value
}

// Tag is OptionNone or OptionSome.
func (o Option[T]) Tag() uint8 { return o.tag }

// A Tuple2 is a pair.
type Tuple2[A, B any] struct {
	F0 A
	F1 B
}

// Unit is no value at all.
type Unit struct{}

// A Result is how the bindings carry a hook's answer or its error. A policy needs none.
type Result[T, E any] struct {
	value T
	err   E
	tag   uint8
}

// Ok is a Result with an answer.
func Ok[T, E any](value T) Result[T, E] { return Result[T, E]{value: value, tag: ResultOk} }

// Err is a Result with an error.
func Err[T, E any](err E) Result[T, E] { return Result[T, E]{err: err, tag: ResultErr} }

// Tag is ResultOk or ResultErr.
func (r Result[T, E]) Tag() uint8 { return r.tag }

// Ok returns the answer.
func (r Result[T, E]) Ok() T { return r.value }

// Err returns the error.
func (r Result[T, E]) Err() E { return r.err }
