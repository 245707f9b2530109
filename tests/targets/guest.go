// Go that another program loads: as a library for C, or as a plugin of this program itself.
package main

import "C"

import (
	"fmt"
	"os"
	"plugin"
	"time"
)

//go:noinline
func waitAsGuest(never chan int) { <-never }

//export Run
func Run() {
	go waitAsGuest(make(chan int))
	fmt.Println("ready")
	time.Sleep(time.Hour)
}

func main() {
	guest, err := plugin.Open(os.Args[1])
	if err != nil {
		panic(err)
	}
	run, _ := guest.Lookup("Run")
	run.(func())()
}
