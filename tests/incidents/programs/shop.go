// shop MODE PORT [UPSTREAM]: a server with a known fault, or none. It says "ready".
package main

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"runtime/debug"
	"sync"
	"time"
)

var cache, accounts, ledger sync.Mutex
var pool = make(chan int, 2)
var both sync.WaitGroup

//go:noinline
func fetchPrice() { http.Get("http://127.0.0.1:" + os.Args[3] + "/") }

//go:noinline
func refreshCache() {
	cache.Lock()
	defer cache.Unlock()
	both.Done()
	fetchPrice()
}

//go:noinline
func getItem() {
	cache.Lock()
	defer cache.Unlock()
}

//go:noinline
func transfer() {
	accounts.Lock()
	both.Done()
	both.Wait()
	ledger.Lock()
}

//go:noinline
func refund() {
	ledger.Lock()
	both.Done()
	both.Wait()
	accounts.Lock()
}

//go:noinline
func notify(done chan int) { <-done }

//go:noinline
func borrow() { pool <- 1 }

type entry struct{ next *entry }

var live, garbage *entry

func litter() {
	for {
		garbage = &entry{}
	}
}

func main() {
	handle := getItem
	switch os.Args[1] {
	case "mutex":
		both.Add(1)
		go refreshCache()
	case "deadlock":
		both.Add(2)
		go transfer()
		go refund()
	case "leak":
		go func() {
			for range time.Tick(10 * time.Millisecond) {
				go notify(make(chan int))
			}
		}()
	case "upstream":
		handle = fetchPrice
	case "pool":
		borrow()
		borrow()
		handle = borrow
	case "garbage":
		for i := 0; i < 4_000_000; i++ {
			live = &entry{live}
		}
		debug.SetGCPercent(1)
		go litter()
	}
	jobs := make(chan int)
	for i := 0; i < 8; i++ {
		go func() {
			for range jobs {
			}
		}()
	}
	both.Wait()
	listener, _ := net.Listen("tcp", "127.0.0.1:"+os.Args[2])
	go http.Serve(listener, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { handle() }))
	fmt.Println("ready")
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt)
	<-signals
}
