package indexfile

import (
	"math"
	"reflect"
)

// EncodeWords gives a 64-bit word to each of some integers, booleans and floats, which fields point to.
func EncodeWords(fields []any) []byte {
	words := make([]uint64, len(fields))
	for i, field := range fields {
		value := reflect.ValueOf(field).Elem()
		switch {
		case value.CanInt():
			words[i] = uint64(value.Int())
		case value.CanUint():
			words[i] = value.Uint()
		case value.CanFloat():
			words[i] = math.Float64bits(value.Float())
		case value.Bool():
			words[i] = 1
		}
	}
	return Encode(words)
}

// Words loads a section that EncodeWords made, into what fields point to.
func (r *Reader) Words(name string, version uint32, fields []any) {
	words := make([]uint64, len(fields))
	r.Value(name, version, words)
	for i, field := range fields {
		value := reflect.ValueOf(field).Elem()
		switch {
		case value.CanInt():
			value.SetInt(int64(words[i]))
		case value.CanUint():
			value.SetUint(words[i])
		case value.CanFloat():
			value.SetFloat(math.Float64frombits(words[i]))
		default:
			value.SetBool(words[i] != 0)
		}
	}
}
