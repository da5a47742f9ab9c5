"""Calls the Go library. Nothing outside this package imports cffi's `ffi`."""
