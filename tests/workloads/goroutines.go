// Goroutines that yield inside a function, and whose stacks move while it runs.
package main

import (
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
)

var calls, sum int64

//go:noinline
func descend(depth int) int {
	var ballast [64]int
	atomic.AddInt64(&calls, 1)
	ballast[depth%64] = depth
	if depth == 0 {
		runtime.Gosched()
		return 0
	}
	return descend(depth-1) + ballast[depth%64]
}

func main() {
	var group sync.WaitGroup
	for i := 0; i < 8; i++ {
		group.Add(1)
		go func() {
			defer group.Done()
			atomic.AddInt64(&sum, int64(descend(50)+descend(50)))
		}()
	}
	group.Wait()
	fmt.Printf("{\"calls\":%d,\"sum\":%d}\n", calls, sum)
}
