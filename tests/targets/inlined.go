// Sleeps below two inlined calls. The tests find the lines by the comments on them.
package main

import "syscall"

type till struct{}

//go:noinline
func rest() {
	const setPtracer = 0x59616d61
	syscall.RawSyscall(syscall.SYS_PRCTL, setPtracer, ^uintptr(0), 0)
	syscall.Write(1, []byte("ready\n"))
	syscall.Read(0, make([]byte, 1))
}

func countCoins() {
	rest() // in count_coins
}

func addUp() {
	countCoins() // in add_up
}

//go:noinline
func (*till) close() {
	addUp() // in close
}

func main() {
	new(till).close() // in main
}
