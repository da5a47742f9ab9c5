package main

// #include "const.h"
import "C"

import (
	"unsafe"

	"annpar/core"
	"annpar/core/fault"
	"annpar/cuda"
)

// withExchange is guard for a call on a GPU's memory.
func withExchange(gpu C.int64_t, message *C.char, body func(*cuda.Exchange) (int, error)) C.int64_t {
	return guard(message, func() (int, error) {
		exchange, err := cuda.ExchangeOf(int(gpu))
		if err != nil {
			return 0, err
		}
		return body(exchange)
	})
}

//export annpar_gpu_locate
func annpar_gpu_locate(address C.uint64_t, message *C.char) C.int64_t {
	return guard(message, func() (int, error) { return cuda.Locate(uint64(address)) })
}

//export annpar_gpu_borrow_stream
func annpar_gpu_borrow_stream(gpu C.int64_t, loan *C.annpar_gpu_loan, message *C.char) C.int64_t {
	return withExchange(gpu, message, func(exchange *cuda.Exchange) (int, error) {
		stream, err := exchange.BorrowStream()
		if err != nil {
			return 0, err
		}
		*loan = newHandle(stream)
		return int(stream.Handle()), nil
	})
}

//export annpar_gpu_download
func annpar_gpu_download(gpu C.int64_t, address C.uint64_t, rows, rowBytes, pitch C.int64_t, stream C.uint64_t, to unsafe.Pointer, message *C.char) C.int64_t {
	return withExchange(gpu, message, func(exchange *cuda.Exchange) (int, error) {
		if min(rows, rowBytes, pitch) < 0 {
			return 0, fault.New(core.ErrInvalid, "rows, row_bytes and pitch are %d, %d and %d; expected none below 0", rows, rowBytes, pitch)
		}
		from := cuda.Strided{Address: uint64(address), Count: int(rows), Bytes: int(rowBytes), Pitch: int(pitch)}
		return 0, exchange.Download(view[byte]((*byte)(to), rows*rowBytes), from, uintptr(stream))
	})
}

//export annpar_gpu_upload
func annpar_gpu_upload(gpu C.int64_t, from C.const_pointer, bytes C.int64_t, buffer *C.annpar_gpu_buffer, message *C.char) C.int64_t {
	return withExchange(gpu, message, func(exchange *cuda.Exchange) (int, error) {
		uploaded, err := exchange.Upload(view[byte]((*byte)(from), bytes))
		if err != nil {
			return 0, err
		}
		*buffer = newHandle(uploaded)
		return int(uploaded.Address), nil
	})
}
