// Spends a second's CPU time in a known chain of calls, and in making garbage.
package main

import "syscall"

type node struct{ next *node }

var kept *node
var sink uint32

//go:noinline
func leaf(x uint32) uint32 {
	for i := 0; i < 100000; i++ {
		x = x*x + 1
	}
	return x
}

//go:noinline
func outer() {
	sink += leaf(sink)
	kept = nil
	for i := 0; i < 1000; i++ {
		kept = &node{kept}
	}
}

func main() {
	var usage syscall.Rusage
	for usage.Utime.Sec < 1 {
		outer()
		syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	}
}
