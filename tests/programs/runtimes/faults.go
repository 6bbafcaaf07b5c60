// Go turns SIGSEGV into a panic, from which the program recovers.
package main

// #include <mpi.h>
import "C"

import (
	"fmt"
	"runtime"
)

func fault(cell *int) (caught int) {
	defer func() {
		if recover() != nil {
			caught = 1
		}
	}()
	return *cell
}

func main() {
	runtime.LockOSThread()
	C.MPI_Init(nil, nil)
	results := make(chan int)
	for i := 0; i < 4; i++ {
		go func() { results <- fault(nil) }()
	}
	fmt.Println("caught", <-results+<-results+<-results+<-results)
	C.MPI_Finalize()
}
