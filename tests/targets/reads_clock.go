// Spins on the clock, which the runtime reads on a stack of its own.
package main

import (
	"syscall"
	"time"
)

//go:noinline
func spin() {
	for start := time.Now(); time.Since(start) < time.Hour; {
	}
}

func main() {
	const setPtracer = 0x59616d61
	syscall.RawSyscall(syscall.SYS_PRCTL, setPtracer, ^uintptr(0), 0)
	syscall.Write(1, []byte("ready\n"))
	spin()
}
